"""The SMTP server."""

import re
from urllib.parse import unquote

from console import environment
from people.refusals import Misconfigured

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
