"""Holding and releasing an agent or a tool from its page."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from people.signin import actor_of
from runs.control import holds


@require_POST
def hold(request: HttpRequest, name: str, page: str) -> HttpResponse:
    holds.hold(actor_of(request), name)
    return redirect(page, name)


@require_POST
def release(request: HttpRequest, name: str, page: str) -> HttpResponse:
    was_held = holds.release(actor_of(request), name)
    messages.success(request, f"{name} is released, and its work goes on." if was_held else f"{name} was not on hold.")
    return redirect(page, name)
