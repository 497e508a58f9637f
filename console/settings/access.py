"""The public address, signing in, cookies and the content security policy."""

from console import environment
from people.refusals import Misconfigured

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
SAYSO_PUBLIC_URL = ""
if _public := environment.url("SAYSO_PUBLIC_URL", "https", "http"):
    if not _public.hostname or _public.path.strip("/"):
        raise Misconfigured("SAYSO_PUBLIC_URL must be a host without a path, like https://sayso.example.com.")
    SAYSO_PUBLIC_URL = f"{_public.scheme}://{_public.netloc}"
    ALLOWED_HOSTS.append(f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname)
    CSRF_TRUSTED_ORIGINS = [SAYSO_PUBLIC_URL]
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"

SIGN_IN_APPS = ["allauth", "allauth.account"]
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
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
        "object-src": ["'none'"],
    }
}
