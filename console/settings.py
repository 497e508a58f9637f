"""Django's settings, all derived from the `SAYSO_*` variables that `docs/operating.md` lists."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from console import environment
from people.refusals import Misconfigured

_PACKAGE = Path(__file__).resolve().parent

SAYSO_DATA = Path(environment.text("SAYSO_DATA", ".sayso")).expanduser().resolve()
SAYSO_LEASE_SECONDS = environment.seconds("SAYSO_LEASE_SECONDS", 10, least=0.5)
SAYSO_EMBEDDED = environment.url("SAYSO_DATABASE_URL", "postgresql", "postgres") is None
SAYSO_REDIS_URL = environment.text("SAYSO_REDIS_URL") if environment.url("SAYSO_REDIS_URL", "redis", "rediss") else ""
SAYSO_BANNER = ""
"""A line of HTML above every page. The demo sets it."""

SECRET_KEY = environment.text("SAYSO_SECRET_KEY")
_keys = environment.text("SAYSO_ENCRYPTION_KEYS")
if SAYSO_EMBEDDED:
    SECRET_KEY = SECRET_KEY or environment.kept_key(SAYSO_DATA / "secret.key")
    _keys = _keys or environment.kept_key(SAYSO_DATA / "encryption.key")
    DATABASES = {"default": environment.sqlite(SAYSO_DATA / "sayso.sqlite3")}
else:
    if missing := [name for name in ("SAYSO_SECRET_KEY", "SAYSO_ENCRYPTION_KEYS") if not environment.text(name)]:
        raise Misconfigured(
            f"On PostgreSQL, {' and '.join(missing)} must be set, the same for every process. "
            "`sayso keys generate` prints a value for either."
        )
    DATABASES = {"default": environment.postgresql(environment.text("SAYSO_DATABASE_URL"), SAYSO_LEASE_SECONDS)}
SAYSO_ENCRYPTION_KEYS = [key.strip() for key in _keys.split(",") if key.strip()]

DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
SAYSO_PUBLIC_URL = ""
if _public := environment.url("SAYSO_PUBLIC_URL", "https", "http"):
    if not _public.hostname or _public.path.strip("/"):
        raise Misconfigured("SAYSO_PUBLIC_URL must be a host without a path, like https://sayso.example.com.")
    SAYSO_PUBLIC_URL = f"{_public.scheme}://{_public.netloc}"
    ALLOWED_HOSTS.append(f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname)
    CSRF_TRUSTED_ORIGINS = [SAYSO_PUBLIC_URL]
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"

EMAIL_HOST = ""
_SMTP_PORTS = {"smtp+tls": 587, "smtps": 465, "smtp": 25}
if _smtp := environment.url("SAYSO_SMTP_URL", *_SMTP_PORTS):
    if not _smtp.hostname or _smtp.path.strip("/") or _smtp.query or _smtp.fragment:
        raise Misconfigured("SAYSO_SMTP_URL must look like smtp+tls://USER:PASSWORD@HOST:587, percent-encoded.")
    EMAIL_HOST, EMAIL_PORT = _smtp.hostname, _smtp.port or _SMTP_PORTS[_smtp.scheme]
    EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = unquote(_smtp.username or ""), unquote(_smtp.password or "")
    EMAIL_USE_TLS, EMAIL_USE_SSL = _smtp.scheme == "smtp+tls", _smtp.scheme == "smtps"
    DEFAULT_FROM_EMAIL = environment.text("SAYSO_MAIL_FROM")
    if not re.fullmatch(r"[^\s<>@,]+@[^\s<>@,]+|[^<>@,\r\n]*<[^\s<>@,]+@[^\s<>@,]+>", DEFAULT_FROM_EMAIL):
        raise Misconfigured("With SAYSO_SMTP_URL, set SAYSO_MAIL_FROM to the sender, like `Sayso <sayso@example.com>`.")
if (_summary := environment.text("SAYSO_MAIL_SUMMARY", "no").lower()) not in ("yes", "true", "1", "no", "false", "0"):
    raise Misconfigured(f"SAYSO_MAIL_SUMMARY must be yes or no, not {_summary!r}.")
SAYSO_MAIL_SUMMARY = _summary in ("yes", "true", "1")

INSTALLED_APPS = [
    "console",
    "approvals",
    "runs",
    "people",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "django_htmx",
    "template_partials",
]
MIDDLEWARE = [
    "console.health.answer_probes",
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "console.errors.PageGuard",
]
ROOT_URLCONF = "console.urls"
TEMPLATES: list[dict[str, Any]] = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # Beside the apps in a checkout; the wheel carries them inside `console`, where APP_DIRS finds them.
        "DIRS": [] if (_PACKAGE / "templates").is_dir() else [_PACKAGE.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["console.templatetags.display", "template_partials.templatetags.partials"],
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

AUTH_USER_MODEL = "people.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [{"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"}]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "approvals"
PASSWORD_RESET_TIMEOUT = 3600  # Also the life of a one-time sign-in link.
ACCOUNT_ADAPTER = "people.signin.Adapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
ACCOUNT_PRESERVE_USERNAME_CASING = False
ACCOUNT_SESSION_REMEMBER = True
# django-allauth counts failed sign-ins in the cache, so every web process must share it.
CACHES = {"default": {"BACKEND": "django.core.cache.backends.db.DatabaseCache", "LOCATION": "console_cache"}}
# Cookies are not told apart by port, so these must not collide with another Django site on localhost.
SESSION_COOKIE_NAME = "sayso_sign_in"
CSRF_COOKIE_NAME = "sayso_csrf"
CSRF_FAILURE_VIEW = "console.errors.stale_form"
DATA_UPLOAD_MAX_MEMORY_SIZE = 5 * 1024 * 1024
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
        "object-src": ["'none'"],
    }
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "line"},
        "nowhere": {"class": "logging.NullHandler"},
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "django.security.DisallowedHost": {"handlers": [], "level": "CRITICAL"},
        # These two can repeat a chat's URL, which is its credential.
        "apprise": {"handlers": ["nowhere"], "propagate": False},
        "urllib3.connection": {"level": "ERROR"},
        "psycopg.pool": {"level": "ERROR"},
    },
}
