"""Finds the other conversations that hold a copy of one's content, so that an erasure on request reaches them."""

from collections.abc import Collection
from enum import StrEnum

from runs.models import Run, SharedResult


class Reach(StrEnum):
    """Why a conversation is erased."""

    REQUESTED = "the conversation"
    FORK = "a fork"
    DUPLICATE = "was given a result as a duplicate"


def conversations_reached(conversation: str) -> dict[str, Reach]:
    """It, its forks at any depth, whichever were given a result by one of these, and their forks in turn.

    What the last two kinds have shared of their own results is not followed, or one request could erase a long chain
    of strangers' conversations. Those that are erased already are included, since their copies may not be.
    """
    reached = {conversation: Reach.REQUESTED}
    reached |= dict.fromkeys(_forks_of(reached), Reach.FORK)
    shared = SharedResult.objects.filter(source__conversation__in=reached).order_by("recipient")
    recipients = shared.values_list("recipient__conversation", flat=True)
    reached |= {each: Reach.DUPLICATE for each in recipients if each not in reached}
    return reached | dict.fromkeys(_forks_of(reached), Reach.FORK)


def _forks_of(conversations: Collection[str]) -> list[str]:
    """Forks of forks included, and none of those given."""
    found: list[str] = []
    originals = list(conversations)
    while originals:
        forks = Run.objects.filter(forked_from__conversation__in=originals).order_by("id")
        originals = [each for each in forks.values_list("conversation", flat=True) if each not in conversations]
        found += originals
    return found
