"""What led to an approval, read from the stretch of its run's journal around it."""

from typing import Any

from approvals.models import Approval
from runs.hiding.masking import mask_of
from runs.history import earlier_runs
from runs.journal import Journal, Type
from runs.pages import timeline
from runs.pages.conversation import turns
from runs.pages.windows import read_stretch
from runs.pages.writes import Writes
from runs.reading.excerpts import Excerpt
from runs.reading.outline import Outline
from runs.states import StepKind, StepState
from sayso.memory import PLAN

LINES, WRITES = 30, 20
_EVENTS = 90
"""Read on each side of the approval. Some are housekeeping, and make no line."""
_PLANS = 10


class Evidence:
    def __init__(self, approval: Approval) -> None:
        self._approval, run = approval, approval.run
        outline, self._mask = Outline(run), mask_of(run)
        self._skipped = max(0, approval.seq - _EVENTS)
        stretch = read_stretch(run, self._skipped, approval.seq + _EVENTS)
        self._before = [self._mask.record(each) for each in stretch if 1 < each.seq < approval.seq]
        self._writes = Writes.find(outline, WRITES)
        # Several, since a call that was not valid set no plan.
        plans = outline.events.filter(tool=PLAN, seq__lt=approval.seq).reverse().values_list("step", flat=True)
        numbers = {approval.step, *(each.step for each in self._before), *self._writes.numbers, *plans[:_PLANS]}
        self.history = Excerpt(outline, self._mask, numbers)
        self.step = self.history.steps[approval.step - 1]
        self.own = [record for record in self.history.records if record.step == approval.step]
        """The events of the approval's step."""

    def shown(self) -> dict[str, Any]:
        history, step = self.history, self.step
        others = [r for r in self._before if r.step not in (step.number, step.turn) and r.type is not Type.OPENED]
        lines = timeline.lines(others, history)
        writes = [each for each in history.chosen(self._writes.numbers) if each.effect not in ("", "read")]
        return {
            "request_line": timeline.line(history.created, history),
            "turns": turns(earlier_runs(self._approval.run)),
            "stated_reason": "\n\n".join(self._stated()).strip(),
            "plan": history.plan,
            "writes": [each for each in writes if each is not step and each.state is not StepState.PENDING],
            "more_writes": self._writes.is_partial,
            "earlier_evidence": self._skipped + len(lines[:-LINES]),
            "evidence": lines[-LINES:],
        }

    def _stated(self) -> list[str]:
        """The words of the reply that asked for it, or the last that an outside agent sent along."""
        reply, run = self.history.steps[self.step.turn - 1], self._approval.run
        if reply.kind is StepKind.MODEL:
            return [part["text"] for part in reply.outcome.get("parts", []) if part["kind"] == "text"]
        sent = run.events.filter(type=Type.SAID, seq__lt=self._approval.seq).order_by("-seq").values("seq")[:1]
        said = map(self._mask.record, Journal(run).select(seq__in=sent) if run.outside else [])
        return [last["content"] for each in said for last in each.data["messages"][-1:] if last["role"] == "assistant"]
