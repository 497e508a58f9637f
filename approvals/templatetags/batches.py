"""Finds the batch that a run's page should lead to."""

from collections.abc import Sequence
from typing import Any

from django import template
from django.http import HttpRequest

from approvals.selectors.batches import BatchSummary, summaries
from approvals.selectors.listing import listed
from people.signin import actor_of

register = template.Library()


@register.simple_tag
def waiting_batches(request: HttpRequest, asks: Sequence[Any]) -> list[BatchSummary]:
    """Return the batches of the approvals that a run's page lists, as far as this person may see them."""
    if len(asks) < 2:
        return []
    waiting = listed(actor_of(request), "waiting")
    named = waiting.filter(id__in=[ask.opened.approval for ask in asks]).values_list("batch", flat=True)
    return list(summaries(waiting.filter(batch__in=set(named)), at_least=2).values())
