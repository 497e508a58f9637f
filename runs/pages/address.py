"""Reads the numbers in a page's address."""

from django.http import HttpRequest

from people.numbers import read_count
from people.refusals import Invalid, NotFound
from runs.models import Run
from sayso.words import counted


def number_in(request: HttpRequest, name: str) -> int:
    return whole_number(name, request.GET.get(name, ""))


def whole_number(name: str, typed: str) -> int:
    """Read a step's or an event's number as someone typed it. Return 0 if it is left out."""
    number = read_count(typed, what=name) if typed.strip() else 0
    if not 0 <= number < 10**9:
        raise Invalid(f"{name}: must be a whole number of up to nine digits, not {typed.strip()[:40]!r}.")
    return number


def existing_step(run: Run, number: int) -> int:
    if not 1 <= number <= run.steps:
        raise NotFound(f"This run has no step {number:,}. It has {counted(run.steps, 'step')}.")
    return number
