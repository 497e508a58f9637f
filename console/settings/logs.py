"""What is logged, and in which form."""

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
