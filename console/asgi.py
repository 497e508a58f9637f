"""The ASGI application: Django, behind the parts that limit requests and hold long polls."""

import os

import django
from django.conf import settings

if not settings.configured:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
django.setup(set_prefix=False)

# These need the apps to be loaded.
from console.handler import Handler  # noqa: E402
from console.long_polls import LongPolls  # noqa: E402
from console.request_limits import Intake  # noqa: E402

long_polls = LongPolls(Handler())
application = Intake(long_polls)
