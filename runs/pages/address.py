"""Reads the numbers in a page's address."""

from django.http import HttpRequest

from people.refusals import Invalid, NotFound
from runs.models import Run


def number_in(request: HttpRequest, name: str) -> int:
    """0 if it is left out."""
    text = request.GET.get(name, "").strip()
    if text and not (text.isdecimal() and len(text) <= 9):
        raise Invalid(f"`{name}` must be a whole number of up to nine digits, not {text[:40]!r}.")
    return int(text or 0)


def existing_step(run: Run, number: int) -> int:
    if not 1 <= number <= run.steps:
        raise NotFound(f"This run has no step {number:,}. It has {run.steps:,} step{'s' * (run.steps != 1)}.")
    return number
