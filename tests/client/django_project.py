"""A strict Django project that serves tools. It prints its WSGI port and its ASGI port."""

import socket
import sys
import threading

import django
import uvicorn
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.management import call_command
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application
from django.http import Http404
from django.urls import path
from sayso_client.serving import Retryable, ToolError, Tools

settings.configure(
    ROOT_URLCONF=__name__,
    SECRET_KEY="for tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3", "ATOMIC_REQUESTS": True}},
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
    ],
)
django.setup()
from django.contrib.auth.models import Group  # noqa: E402

tools = Tools(sys.argv[1])


def end(how, group):
    if error := {"refuse": ToolError, "retry": Retryable, "404": Http404}.get(how):
        raise error("No.")
    return group if how == "instance" else Group.objects.filter(pk=group.pk).values("name")


@tools.tool
def add(name: str, how: str):
    return end(how, Group.objects.create(name=name))


@tools.tool
async def add_async(name: str, how: str):
    return end(how, await Group.objects.acreate(name=name))


@tools.tool(effect="read")
def exists(name: str) -> bool:
    return Group.objects.filter(name=name).exists()


urlpatterns = [path("sayso/", tools.django_view)]

call_command("migrate", verbosity=0)
wsgi, listener = ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler), socket.create_server(("127.0.0.1", 0))
wsgi.set_app(get_wsgi_application())
threading.Thread(target=wsgi.serve_forever, daemon=True).start()
print(wsgi.server_port, listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(get_asgi_application(), lifespan="off", log_level="error")).run([listener])
