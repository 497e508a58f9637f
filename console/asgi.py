"""The ASGI application: Django, behind the parts that limit requests and hold long polls."""

import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
_django = get_asgi_application()

# These need the apps to be loaded.
from console.limits.intake import Intake  # noqa: E402
from console.long_polls import LongPolls  # noqa: E402

long_polls = LongPolls(_django)
application = Intake(long_polls)
