"""What is logged, and in which form."""

from console import environment
from people.refusals import Misconfigured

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
        "opentelemetry.attributes": {"level": "ERROR"},
        "psycopg.pool": {"level": "ERROR"},
    },
}
