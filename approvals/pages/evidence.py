"""What led to an approval, read from the stretch of its run's journal before it."""

from functools import partial
from typing import Any

from approvals.models import Approval, Kind
from approvals.queue.access import hidden_in
from people.roles import Actor
from runs.hiding.masking import Mask
from runs.history import earlier_runs
from runs.journal import Record, Type
from runs.pages import timeline
from runs.pages.conversation import turns
from runs.pages.writes import Writes
from runs.reading.clipping import read_clipped
from runs.reading.excerpts import Excerpt
from runs.reading.outline import Outline
from runs.states import StepKind, StepState
from sayso.memory import PLAN

LINES, WRITES, TURNS = 30, 20, 10
_EVENTS = 90
"""Read before the approval. Some are housekeeping, and make no line."""
_PLANS = 10


class Evidence:
    """The part of a run that someone is shown with its approval. Whatever was put only to others is left out."""

    def __init__(self, approval: Approval, mask: Mask, viewer: Actor) -> None:
        self._approval, self._mask, self._outline = approval, mask, Outline(approval.run)
        self._read = partial(read_clipped, approval.run, mask, approval.step)
        hidden = hidden_in(approval.run, viewer)
        self.hidden = {each.id for each in hidden}
        """The ids of the run's approvals that the viewer may not see."""
        self._hidden_steps = {each.step for each in hidden if each.kind != Kind.OUTCOME} - {approval.step}

    def may_show(self, record: Record) -> bool:
        is_relevant = record.seq < self._approval.seq or record.step == self._approval.step or record.type is Type.SAID
        return is_relevant and record.approval not in self.hidden and record.step not in self._hidden_steps

    def fold(self, *steps: int | None) -> Excerpt:
        return Excerpt(self._outline, self._mask, steps, read=self._read)

    def shown(self) -> dict[str, Any]:
        """Return the context of the page's section "What led to this"."""
        approval, events = self._approval, self._outline.events
        skipped, writes = max(0, approval.seq - _EVENTS), Writes.find(self._outline, WRITES)
        before = events.filter(seq__gt=max(1, skipped), seq__lt=approval.seq)
        # Several, since a call that was not valid set no plan.
        plans = list(events.filter(tool=PLAN, seq__lt=approval.seq).reverse().values_list("step", flat=True)[:_PLANS])
        history = self.fold(approval.step, *before.values_list("step", flat=True), *writes.numbers, *plans)
        step, stepless = history.steps[approval.step - 1], self._read(seq__in=before.filter(step=None).values("seq"))
        records = [each for each in history.records if skipped < each.seq < approval.seq] + stepless
        others = [r for r in records if r.step not in (step.number, step.turn) and r.type is not Type.OPENED]
        lines = timeline.lines(sorted(filter(self.may_show, others), key=lambda record: record.seq), history)
        written = [each for each in history.chosen(writes.numbers - self._hidden_steps) if each is not step]
        earlier = earlier_runs(approval.run)
        return {
            "request_line": timeline.line(history.created, history),
            "turns": turns(earlier[-TURNS:]),
            "turn_count": len(earlier),
            "plan": history.plan,
            "plan_event": next((each.ending for each in history.chosen(plans)[::-1] if "result" in each.outcome), None),
            "writes": [
                each for each in written if each.effect not in ("", "read") and each.state is not StepState.PENDING
            ],
            "more_writes": writes.is_partial,
            "put_to_others": len(self._hidden_steps),
            "earlier_evidence": skipped + len(lines[:-LINES]),
            "evidence": lines[-LINES:],
            **self._stated_reason(history),
        }

    def _stated_reason(self, history: Excerpt) -> dict[str, Any]:
        """The words of the reply that asked for it, or the last that an outside agent sent along."""
        approval = self._approval
        reply = history.steps[history.steps[approval.step - 1].turn - 1]
        if reply.kind is StepKind.MODEL:
            words = "\n\n".join(part["text"] for part in reply.outcome.get("parts", []) if part["kind"] == "text")
            return {"stated_reason": words.strip(), "reason_event": reply.ending, "reason_field": "words"}
        sent = self._outline.events.filter(type=Type.SAID, seq__lt=approval.seq).reverse().values("seq")[:1]
        for said in self._read(seq__in=sent) if approval.run.outside else []:
            if (last := said.data["messages"][-1])["role"] == "assistant":
                return {"stated_reason": last["content"].strip(), "reason_event": said, "reason_field": "messages"}
        return {}
