"""Settings for trying the billing application on one machine."""

import os
from pathlib import Path

BASE_DIR = Path(__file__).resolve().parents[1]

SECRET_KEY = "only for trying the example"
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
INSTALLED_APPS = ["people", "approvals", "billing"]
MIDDLEWARE = ["django.middleware.common.CommonMiddleware", "django.middleware.csrf.CsrfViewMiddleware"]
ROOT_URLCONF = "config.urls"
TIME_ZONE = "Europe/London"

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": BASE_DIR / "db.sqlite3",
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30},
    }
}

EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"  # No mail leaves this machine.
EMAIL_FILE_PATH = BASE_DIR / "sent"
DEFAULT_FROM_EMAIL = "accounts@example.com"

PAYMENTS_WEBHOOK_SECRET = os.environ.get("PAYMENTS_WEBHOOK_SECRET", "only for trying the example")
