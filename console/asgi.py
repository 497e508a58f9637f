"""The ASGI application: Django, behind the part that holds long polls."""

import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
_django = get_asgi_application()

from console.long_polls import LongPolls  # noqa: E402  (It needs the apps to be loaded.)

application = LongPolls(_django)
