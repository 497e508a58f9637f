"""The public address, signing in, cookies and the content security policy."""

from urllib.parse import SplitResult

from console import environment
from console.settings.provider import read_provider
from people.refusals import Misconfigured


def _origin(url: SplitResult) -> tuple[str, str]:
    """The host and the origin, spelled as a browser sends them."""
    try:
        name = (url.hostname or "").encode("idna").decode()
    except UnicodeError:
        name = ""
    if not name or url.path.strip("/") or url.query or url.fragment or url.username:
        raise Misconfigured("SAYSO_PUBLIC_URL must be a host without a path, like https://sayso.example.com.")
    host = f"[{name}]" if ":" in name else name
    port = "" if url.port in (None, {"https": 443, "http": 80}[url.scheme]) else f":{url.port}"
    return host, f"{url.scheme}://{host}{port}"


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
    _host, SAYSO_PUBLIC_URL = _origin(_public)
    ALLOWED_HOSTS.append(_host)
    CSRF_TRUSTED_ORIGINS = [SAYSO_PUBLIC_URL]
if SAYSO_PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")  # `behind_proxy` supplies it if the proxy does not.
    SECURE_SSL_REDIRECT, SECURE_SSL_HOST = True, SAYSO_PUBLIC_URL.removeprefix("https://")
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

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
SESSION_ENGINE = "people.signin.store"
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
