"""The ASGI application: Django, behind the middleware that answers other origins, limits requests and holds polls."""

import os

from django.conf import settings
from django.core.asgi import get_asgi_application

if not settings.configured:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
django_application = get_asgi_application()

# These need the apps to be loaded.
from console.cors import Cors  # noqa: E402
from console.long_polls import LongPolls  # noqa: E402
from console.request_limits import RequestLimits  # noqa: E402

long_polls = LongPolls(django_application)
application = Cors(RequestLimits(long_polls))
