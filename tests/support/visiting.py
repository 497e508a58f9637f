"""What a person does at the sign-in page, and what is kept of it."""

import base64
import hmac

from django.apps import apps
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from people import admin_chain
from people.models import AdminEvent

PASSWORD = "correct horse"


def sign_in(name, password=PASSWORD, client=None, address="127.0.0.1", **fields):
    """The answer, whose `client` is their browser."""
    form = {"login": name, "password": password, **fields}
    return (client or Client()).post("/accounts/login/", form, REMOTE_ADDR=address)


def is_in(client):
    return client.get("/accounts/").status_code == 200


def recorded(type):
    events = AdminEvent.objects.filter(type=type).order_by("seq")
    return [{"subject": event.subject, **admin_chain.details(event)} for event in events]


def stored():
    """Every row of every table as text, with sessions decoded and the chain decrypted."""
    rows = [list(model.objects.values()) for model in apps.get_models()]
    sessions = [session.get_decoded() for session in Session.objects.all()]
    return str([rows, sessions, [admin_chain.details(event) for event in AdminEvent.objects.all()]])


def code_for(key):
    """What an app shows now, worked out as RFC 6238 says and not by Sayso's library."""
    digest = hmac.digest(base64.b32decode(key), (int(timezone.now().timestamp()) // 30).to_bytes(8), "sha1")
    start = digest[-1] & 15
    return f"{(int.from_bytes(digest[start : start + 4]) & 0x7FFFFFFF) % 10**6:06}"
