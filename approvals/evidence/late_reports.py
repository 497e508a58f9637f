"""Notices that an attempt's late report has proved someone's answer about its outcome wrong."""

from collections.abc import Sequence
from typing import NamedTuple

from approvals.models import Kind
from approvals.queue.reading import Dossier
from runs.engine.attempts import Ending
from runs.journal import Record, Type
from runs.models import Event
from runs.models.journal import NOT_ROUTINE
from runs.reading.excerpts import Excerpt
from runs.reading.outline import Outline
from runs.steps import Step
from sayso.tools import Effect


class Correction(NamedTuple):
    headline: str
    detail: str
    tone: str


def corrections(dossiers: Sequence[Dossier]) -> dict[str, Correction]:
    """Return those of settled unknown outcomes, by approval id. Only a step that had a late report is read."""
    settled = [each for each in dossiers if each.approval.kind == Kind.OUTCOME and not each.approval.pending]
    late = Event.objects.filter(NOT_ROUTINE, type=Type.LATE, run__in=[each.approval.run_id for each in settled])
    places, found = set(late.values_list("run", "step")), {}
    for dossier in (each for each in settled if (each.approval.run_id, each.approval.step) in places):
        approval = dossier.approval
        history = Excerpt(Outline(approval.run), dossier.mask, [approval.step], approval.seq)
        records = [each for each in history.records if each.step == approval.step]
        if corrected := correction(history.steps[approval.step - 1], records):
            found[approval.id] = corrected
    return found


def correction(step: Step, records: Sequence[Record]) -> Correction | None:
    """Return what is now known to be untrue in what was concluded about a write. `records` are the step's events."""
    attempt, landed, failed = 0, set[int](), set[int]()
    denied, affirmed = dict[int, str](), dict[int, str]()
    for record in records:
        data, who = record.data, record.actor or "The tool's own check"
        if record.type is Type.INTENDED:
            attempt = data["attempt"]
        elif record.type is Type.NOT_HAPPENED:
            denied[attempt] = who
        elif record.type is Type.LATE and not data.get("doubt"):
            (landed if data["ending"] == Ending.RETURNED else failed).add(data["attempt"])
        elif record.type is Type.SUCCEEDED and data["source"] == "tool":
            landed.add(attempt)
        elif record.type is Type.SUCCEEDED and data["source"] in ("person", "reconcile"):
            affirmed.setdefault(attempt, who)
    if wrong := sorted(landed & denied.keys()):
        detail = f"{denied[wrong[0]]} said that attempt {wrong[0]} had not happened, but it later reported that it had."
        return _repeated(step, landed | (affirmed.keys() - failed), wrong[0], detail)
    if not landed and (wrong := sorted(failed & affirmed.keys())):
        detail = f"{affirmed[wrong[0]]} said that it had happened, but the attempt later reported that it had failed."
        return Correction("It did not happen after all", f"{detail} The agent was told that it had.", "bad")
    return None


def _repeated(step: Step, landed: set[int], first: int, detail: str) -> Correction:
    check = f"Check the system that {step.tool} changes."
    if step.effect == Effect.WRITE and len(landed) > 1:
        times = "twice" if len(landed) == 2 else f"{len(landed)} times"
        return Correction(f"It happened {times}", f"{detail} By then it had been run again. {check}", "bad")
    if step.effect == Effect.WRITE and step.attempts > first and step.attempts not in step.answered:
        return Correction("It may have happened twice", f"{detail} By then it had been started again. {check}", "bad")
    return Correction("It did happen after all, once", detail, "warn")
