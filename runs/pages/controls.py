"""The operator's forms on a run's page: pause, resume and cancel."""

from dataclasses import fields

from django.http import QueryDict

from people.roles import Actor
from runs.control import operating
from runs.control.typed import typed_value
from runs.hiding.masking import Mask
from runs.reading.excerpts import Excerpt
from runs.reading.listing import one_of
from runs.reading.outline import Outline
from runs.steps import Step
from sayso import Budget


def operate(actor: Actor, run_id: str, posted: QueryDict) -> str:
    """Says what was done."""
    action = one_of("action", posted.get("action", ""), ["pause", "resume", "cancel"])
    if action == "resume":
        operating.resume(actor, run_id, _resumption(posted))
    else:
        (operating.pause if action == "pause" else operating.cancel)(actor, run_id)
    return f"You {'cancelled' if action == 'cancel' else f'{action}d'} the run."


def suppliable(outline: Outline, mask: Mask) -> list[Step]:
    last = outline.run.steps
    return operating.suppliable(Excerpt(outline, mask, range(outline.turns[-1] if outline.turns else last, last + 1)))


def _resumption(posted: QueryDict) -> operating.Resumption:
    typed = {each.name: posted[key] for each in fields(Budget) if (key := f"budget-{each.name}") in posted}
    budget = {name: typed_value("The budget", str(text)) if str(text).strip() else None for name, text in typed.items()}
    supplied = None
    if result := posted.get("result", "").strip():
        step = posted.get("step", "")
        supplied = operating.Supplied(typed_value("The result", result), int(step[:9]) if step.isdecimal() else None)
    return operating.Resumption(budget, posted.get("note", ""), supplied)
