"""Django's settings, all derived from the `SAYSO_*` variables that `docs/reference/settings.md` lists."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from console import environment
from people.provider import Provider
from people.roles import group_name, parse_roles
from sayso.exceptions import Invalid, Misconfigured
from sayso.sizes import MAX_UPLOAD_BYTES

# The database, the broker and the keys.

SAYSO_DATA = Path(environment.text("SAYSO_DATA", ".sayso")).expanduser().resolve()
SAYSO_LEASE_SECONDS = environment.seconds("SAYSO_LEASE_SECONDS", 10, least=0.5)
SAYSO_EMBEDDED = environment.url("SAYSO_DATABASE_URL", "postgresql", "postgres") is None
SAYSO_REDIS_URL = environment.redis_url("SAYSO_REDIS_URL")

SECRET_KEY = environment.text("SAYSO_SECRET_KEY")
_keys = environment.text("SAYSO_ENCRYPTION_KEYS")
SAYSO_KEYS_ARE_GIVEN = bool(_keys)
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
SAYSO_ENCRYPTION_KEYS = _keys.replace(",", " ").split()


# Single sign-on.

_KNOWN = [
    "SAYSO_OIDC_ISSUER",
    "SAYSO_OIDC_CLIENT_ID",
    "SAYSO_OIDC_CLIENT_SECRET",
    "SAYSO_OIDC_NAME",
    "SAYSO_OIDC_SCOPES",
    "SAYSO_OIDC_CLAIMS",
    "SAYSO_OIDC_ROLES",
    "SAYSO_OIDC_GROUPS",
]


def read_provider() -> Provider | None:
    given = sorted(name for name in os.environ if name.startswith("SAYSO_OIDC_") and environment.text(name))
    if not given:
        return None
    for name in sorted(set(given) - set(_KNOWN)):
        raise Misconfigured(f"There is no setting {name}. Those of single sign-on are {', '.join(_KNOWN)}.")
    issuer = environment.url("SAYSO_OIDC_ISSUER", "https", "http")
    if not (issuer and issuer.hostname and environment.text("SAYSO_OIDC_CLIENT_ID")):
        raise Misconfigured(f"With {given[0]}, set both SAYSO_OIDC_ISSUER and SAYSO_OIDC_CLIENT_ID.")
    if issuer.scheme == "http" and issuer.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise Misconfigured("SAYSO_OIDC_ISSUER must start with https://, unless the provider is on this machine.")
    return Provider(
        issuer=issuer.geturl().partition("/.well-known/")[0],
        client_id=environment.text("SAYSO_OIDC_CLIENT_ID"),
        client_secret=environment.text("SAYSO_OIDC_CLIENT_SECRET"),
        name=environment.text("SAYSO_OIDC_NAME", "single sign-on"),
        scopes=tuple(dict.fromkeys(["openid", *_words("SAYSO_OIDC_SCOPES", "profile email")])),
        claims=_words("SAYSO_OIDC_CLAIMS", "groups"),
        roles=_mapping("SAYSO_OIDC_ROLES", parse_roles),
        groups=_mapping("SAYSO_OIDC_GROUPS", lambda names: [group_name(name) for name in names]),
    )


def _words(name: str, default: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s,]+", environment.text(name, default)))


def _mapping(name: str, parse: Callable[[list[str]], list[str]]) -> dict[str, set[str]]:
    """Parse `theirs=ours,ours; theirs=ours`. Theirs may hold commas and equals signs, as an LDAP name does."""
    mapping: dict[str, set[str]] = {}
    for pair in filter(str.strip, re.split(r"[;\n]", environment.text(name))):
        theirs, _, ours = pair.rpartition("=")
        if not theirs.strip():
            raise Misconfigured(f"{name} takes pairs like `THEIRS=OURS; THEIRS=OURS,OURS`, not {pair.strip()!r}.")
        try:
            mapping.setdefault(theirs.strip().lower(), set()).update(parse(ours.split(",")))
        except Invalid as error:
            raise Misconfigured(f"In {name}: {error}") from None
    return mapping


# The public address, signing in, cookies and the content security policy.


def _origin(url: SplitResult, advice: str) -> tuple[str, str]:
    """Return the host and the origin, spelled as a browser sends them, or raise `Misconfigured` with the advice."""
    try:
        name = (url.hostname or "").encode("idna").decode()
    except UnicodeError:
        name = ""
    if not name or url.path.strip("/") or url.query or url.fragment or url.username:
        raise Misconfigured(advice)
    host = f"[{name}]" if ":" in name else name
    port = "" if url.port in (None, {"https": 443, "http": 80}[url.scheme]) else f":{url.port}"
    return host, f"{url.scheme}://{host}{port}"


def _site(text: str) -> str:
    advice = (
        f"SAYSO_CORS_ORIGINS lists each site in full and without a path, like https://shop.example.com, not {text!r}."
    )
    with suppress(ValueError):
        if (url := urlsplit(text)).scheme in ("https", "http") and url.port != 0 and "*" not in text:
            return _origin(url, advice)[1]
    raise Misconfigured(advice)


def _session_hours() -> float:
    given = environment.text("SAYSO_SESSION_HOURS", "12")
    if not (given.replace(".", "", 1).isdecimal() and 0.1 <= float(given) <= 8760):
        raise Misconfigured(f"SAYSO_SESSION_HOURS must be a number of hours from 0.1 to 8760, not {given!r}.")
    return float(given)


ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
SAYSO_PUBLIC_URL = ""
# Cookies are not told apart by port, so these must not collide with another Django site on localhost.
SESSION_COOKIE_NAME = "sayso_sign_in"
CSRF_COOKIE_NAME = "sayso_csrf"
if _public := environment.url("SAYSO_PUBLIC_URL", "https", "http"):
    _host, SAYSO_PUBLIC_URL = _origin(
        _public, "SAYSO_PUBLIC_URL must be a host without a path, like https://sayso.example.com."
    )
    ALLOWED_HOSTS.append(_host)
    CSRF_TRUSTED_ORIGINS = [SAYSO_PUBLIC_URL]
if SAYSO_PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")  # `behind_proxy` supplies it if the proxy does not.
    SECURE_SSL_REDIRECT, SECURE_SSL_HOST = True, SAYSO_PUBLIC_URL.removeprefix("https://")
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

SAYSO_CORS_ORIGINS = [_site(each) for each in _words("SAYSO_CORS_ORIGINS", "")]

# Django asks for 50 characters. A key from `sayso keys generate` has 44, which hold 256 random bits.
_secret = environment.text("SAYSO_SECRET_KEY") or environment.new_key()
SILENCED_SYSTEM_CHECKS = ["security.W009"] if len(_secret) >= 43 and len(set(_secret)) >= 16 else []

AUTH_USER_MODEL = "people.User"
AUTHENTICATION_BACKENDS = ["people.signin.backend.Backend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"} for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "approvals"
PASSWORD_RESET_TIMEOUT = 3600  # Also the life of a one-time sign-in link.
SESSION_ENGINE = "people.signin.sessions"
SESSION_COOKIE_AGE = round(_session_hours() * 3600)
SAYSO_OIDC = read_provider()
# In the database, so that all processes share it.
CACHES = {"default": {"BACKEND": "django.core.cache.backends.db.DatabaseCache", "LOCATION": "console_cache"}}
CSRF_FAILURE_VIEW = "console.errors.stale_form"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "script-src": ["'self'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
        "object-src": ["'none'"],
    }
}


# How often the record is sealed.

SAYSO_SEAL_SECONDS = environment.seconds("SAYSO_SEAL_SECONDS", 3600, least=1)


# How much a request may ask.

DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_UPLOAD_BYTES  # `console.uploads` holds the routes that take no files to less.
FILE_UPLOAD_MAX_MEMORY_SIZE = DATA_UPLOAD_MAX_MEMORY_SIZE  # Or a large body would be spooled to disk, in clear.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000
SAYSO_REQUESTS_PER_MINUTE = environment.count("SAYSO_REQUESTS_PER_MINUTE", 12_000)
SAYSO_MAX_STREAMS = environment.count("SAYSO_MAX_STREAMS", 5000)


# What is logged, and in which form.

_FORMATTERS = {"text": "console.logs.Lines", "json": "console.logs.Json"}
_format = environment.text("SAYSO_LOG_FORMAT", "text")
if _format.lower() not in _FORMATTERS:
    raise Misconfigured(f"SAYSO_LOG_FORMAT must be text or json, not {_format!r}.")

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"()": _FORMATTERS[_format.lower()]}},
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
        # It quotes what an MCP server sent. The journal has each failure.
        "mcp": {"handlers": ["nowhere"], "propagate": False},
        # It quotes whole messages and clicks.
        "slack_sdk": {"handlers": ["nowhere"], "propagate": False},
        "opentelemetry.attributes": {"level": "ERROR"},
        "psycopg.pool": {"level": "ERROR"},
    },
}


# The SMTP server.

SAYSO_MAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
"""The demo puts a mailbox of its own here."""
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


# Slack.

_SLACK = ["SAYSO_SLACK_BOT_TOKEN", "SAYSO_SLACK_APP_TOKEN", "SAYSO_SLACK_SIGNING_SECRET", "SAYSO_SLACK_API_URL"]


def _slack_secret(name: str, form: str, what: str) -> str:
    if (secret := environment.text(name)) and not re.fullmatch(form, secret):
        raise Misconfigured(f"{name} must be the Slack app's {what}, without quotation marks.")
    return secret


for _name in sorted(name for name in os.environ if name.startswith("SAYSO_SLACK_") and environment.text(name)):
    if _name not in _SLACK:
        raise Misconfigured(f"There is no setting {_name}. Those of Slack are {', '.join(_SLACK)}.")
SAYSO_SLACK_BOT_TOKEN = _slack_secret(_SLACK[0], "xoxb-[!-~]+", "bot token, which starts with xoxb-")
SAYSO_SLACK_APP_TOKEN = _slack_secret(_SLACK[1], "xapp-[!-~]+", "app-level token, which starts with xapp-")
SAYSO_SLACK_SIGNING_SECRET = _slack_secret(_SLACK[2], "[0-9a-f]{32,}", "signing secret, of 32 hexadecimal digits")
if SAYSO_SLACK_BOT_TOKEN and not (SAYSO_SLACK_APP_TOKEN or SAYSO_SLACK_SIGNING_SECRET):
    raise Misconfigured(f"With {_SLACK[0]}, set {_SLACK[1]} for Socket Mode, or else {_SLACK[2]}.")
for _name in _SLACK[1:]:
    if environment.text(_name) and not SAYSO_SLACK_BOT_TOKEN:
        raise Misconfigured(f"With {_name}, set SAYSO_SLACK_BOT_TOKEN too.")
_slack = environment.url("SAYSO_SLACK_API_URL", "https", "http")
if _slack and (not _slack.hostname or _slack.username or _slack.query or _slack.fragment):
    raise Misconfigured("SAYSO_SLACK_API_URL must look like https://slack.com/api/.")
if _slack and _slack.scheme == "http" and _slack.hostname not in ("localhost", "127.0.0.1", "::1"):
    raise Misconfigured("SAYSO_SLACK_API_URL must start with https://, unless it is on this machine.")
SAYSO_SLACK_API_URL = _slack.geturl().rstrip("/") + "/" if _slack else "https://slack.com/api/"


# Apps, middleware and templates.

_PACKAGE = Path(__file__).resolve().parent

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
    "console.middleware.answer_probes",
    "console.middleware.behind_proxy",
    "console.metrics.answer_scrapes",
    "django.middleware.security.SecurityMiddleware",
    "console.middleware.serve_static_files",
    "console.uploads.limit_other_routes",
    "console.middleware.route_chat_tokens",
    "csp.middleware.CSPMiddleware",
    "console.resubmission.ReplayFirstAnswer",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "console.errors.PageGuard",
    "people.views.account.RequireSecondFactor",
    "console.middleware.PlainLineBreaks",
    "console.resubmission.StopRepeatedForm",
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
                "console.templatetags.diffs",
                "console.templatetags.display",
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
