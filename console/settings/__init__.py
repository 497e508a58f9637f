"""Django's settings, all derived from the `SAYSO_*` variables that `docs/reference/settings.md` lists."""

from pathlib import Path
from typing import Any

from console.settings.access import *
from console.settings.evidence import *
from console.settings.limits import *
from console.settings.logs import *
from console.settings.mail import *
from console.settings.storage import *

_PACKAGE = Path(__file__).resolve().parent.parent

DEBUG = False
SAYSO_BANNER = ""
"""A line of HTML above every page. The demo sets it."""

INSTALLED_APPS = [
    "console",
    "evaluation",
    "approvals",
    "runs",
    "people",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "template_partials",
]
MIDDLEWARE = [
    "console.health.answer_probes",
    "console.middleware.behind_proxy",
    "console.metrics.endpoint.answer_scrapes",
    "django.middleware.security.SecurityMiddleware",
    "console.middleware.serve_static_files",
    "csp.middleware.CSPMiddleware",
    "console.forms.middleware.ReplayFirstAnswer",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "console.errors.PageGuard",
    "people.pages.authenticator.RequireAuthenticator",
    "console.middleware.PlainLineBreaks",
    "console.forms.middleware.StopRepeatedForm",
]
ROOT_URLCONF = "console.urls"
TEMPLATES: list[dict[str, Any]] = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # Beside the apps in a checkout; the wheel carries them inside `console`, where APP_DIRS finds them.
        "DIRS": [] if (_PACKAGE / "templates").is_dir() else [_PACKAGE.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "console.templatetags.cutting",
                "console.templatetags.display",
                "console.templatetags.errors",
                "console.templatetags.forms",
                "console.templatetags.markdown",
                "template_partials.templatetags.partials",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.messages.context_processors.messages",
                "console.navigation.frame",
            ],
        },
    }
]
STATIC_URL = "/static/"
SERVESTATIC_USE_FINDERS = True
SERVESTATIC_USE_MANIFEST = False
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False
