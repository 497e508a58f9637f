"""`handle`, which takes what a person did in Slack, from either transport."""

from typing import Any


def handle(payload: dict[str, Any]) -> dict[str, Any]:
    """Take an interaction that is known to come from Slack, and return the body to acknowledge it with.

    No message has a button yet, so there is nothing to act on.
    """
    return {}
