"""Reads the numbers in a page's address."""

import re

from django.http import HttpRequest

from people.refusals import Invalid, NotFound
from runs.models import Run
from sayso.words import counted


def number_in(request: HttpRequest, name: str) -> int:
    return whole_number(name, request.GET.get(name, ""))


def whole_number(name: str, typed: str) -> int:
    """0 if it is left out. Thousands may be marked as the pages mark them."""
    text = typed.strip()
    if text and not re.fullmatch(r"\d{1,9}|\d{1,3}(,\d{3}){1,2}", text):
        raise Invalid(f"{name}: must be a whole number of up to nine digits, not {text[:40]!r}.")
    return int(text.replace(",", "") or 0)


def existing_step(run: Run, number: int) -> int:
    if not 1 <= number <= run.steps:
        raise NotFound(f"This run has no step {number:,}. It has {counted(run.steps, 'step')}.")
    return number
