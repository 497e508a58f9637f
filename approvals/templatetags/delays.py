"""Shows delayed calls on the pages that are about something else: a run's, and the queue."""

from datetime import datetime
from math import ceil
from typing import Any

from django import template
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.safestring import SafeString

from approvals import delays
from approvals.gate import policies_under
from approvals.models import DelayedCall
from people import admin_chain
from people.signin import actor_of
from runs import clock
from runs.models import Run

register = template.Library()


@register.simple_tag
def delayed_in(request: HttpRequest, run: Run) -> dict[str, Any] | None:
    """Return how many calls of a run and its descendants are delayed, and the one that starts next."""
    if run.ended or not DelayedCall.objects.filter(run__conversation=run.conversation).exists():
        return None
    calls = delays.delayed_calls(actor_of(request), run.id)
    first = delays.delay_details(actor_of(request), calls[:1])
    return {"count": calls.count(), "first": first[0]} if first else None


@register.simple_tag
def delayed_count(request: HttpRequest) -> int | None:
    """Return how many delayed calls this person can see, or None if delays are not in use."""
    if DelayedCall.objects.exists():
        return delays.delayed_calls(actor_of(request)).count()
    return 0 if any(rule.delay for rule in policies_under(admin_chain.authority()).rules) else None


@register.filter
def countdown(until: datetime) -> SafeString:
    """Say when a call starts. `sayso.js` counts down in the same words, and without it the time of day stays true."""
    left = max(0, ceil((until - clock.now()).total_seconds()))
    size, unit = (1, "s") if left < 120 else (60, "min") if left < 7200 else (3600, "h")
    words = f"Sending in {left // size} {unit}" if left else "Sending as soon as it can"
    moment = until.strftime("%H:%M:%S UTC" if left < 3600 else "%d %b, %H:%M UTC")
    markup = '<strong data-countdown="{}">{}</strong> <noscript>(due at {})</noscript>'
    return format_html(markup, left, words, moment)
