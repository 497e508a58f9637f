"""Sets Django up in a process that wants only a sandbox: it reads no installation's settings and leaves no files."""

import base64
import os
import time

import django
from django.apps import apps
from django.conf import settings


def new_key() -> str:
    return base64.urlsafe_b64encode(os.urandom(32)).decode()


def set_up() -> None:
    if apps.ready and apps.is_installed("evaluation"):
        return
    if settings.configured:
        raise RuntimeError(
            "This process already runs another Django project, and Sayso's engine needs Django to itself. "
            "Run these tests in a pytest run of their own, with `-p no:django` if pytest-django is installed."
        )
    before = dict(os.environ)
    try:
        for name in [name for name in before if name.startswith("SAYSO_")]:
            del os.environ[name]
        keys = {"SAYSO_SECRET_KEY": new_key(), "SAYSO_ENCRYPTION_KEYS": new_key()}
        os.environ.update(keys, DJANGO_SETTINGS_MODULE="console.settings")
        settings.LOGGING_CONFIG = None  # The process's logging is its owner's.
        settings.DATABASES["default"]["NAME"] = ":memory:"
        django.setup()
    finally:
        os.environ.clear()
        os.environ.update(before)
        time.tzset()
