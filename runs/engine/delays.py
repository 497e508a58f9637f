"""The window that a policy's `delay` gives a cleared call, in which a person can still stop it.

The step stays pending, and takes no limit, grant or business key. When the time is up it is cleared again from the top.
"""

from runs import clock
from runs.engine.writer import MustWait, Waiting, Writer, for_step
from runs.gate import Proposal, Verdict
from runs.journal import Change, Entry, Type, events
from runs.journal.values import StoredPreview
from runs.states import Wait
from runs.steps import Step
from sayso import codec

MAX_WINDOWS = 2
"""An allowed call whose facts changed while it waited is shown again with the new ones, but not for ever."""


def await_end(step: Step) -> None:
    """Raise `MustWait` while the step's window lasts."""
    if step.delay and clock.now() < step.delay.data["until"]:
        raise MustWait(Waiting(Wait.DELAY, step.delay.data["until"]))


def is_due_one(step: Step, verdict: Verdict, preview: StoredPreview | None) -> bool:
    """Check whether a call that has just been cleared must wait first. A retry never does."""
    if not verdict.delay or step.has_begun:
        return False
    if step.delay is None:
        return True
    if step.consent or step.windows >= MAX_WINDOWS:  # Other facts than were approved mean a new approval instead.
        return False
    return _facts(step.delay.data["preview"]) != _facts(preview)


def _facts(preview: StoredPreview | None) -> bytes:
    return codec.fingerprint([preview.get("basis"), preview.get("diff_digest")] if preview else None)


def begin(writer: Writer, proposal: Proposal, verdict: Verdict, preview: StoredPreview | None) -> Change:
    """Return the change that opens a call's window."""
    step = proposal.step
    data: events.Delayed = {
        **verdict.basis,
        "seconds": verdict.delay,
        "until": clock.after(verdict.delay),
        "args": proposal.args,
        "preview": _brief(preview),
    }
    delayed = Entry(Type.DELAYED, data, approval=step.consent.approval if step.consent else "")
    return writer.gate.list_delayed(proposal) + for_step(step, delayed, proposal.tool, proposal.args)


def _brief(preview: StoredPreview | None) -> StoredPreview | None:
    """Return the part of a preview that a list of delayed calls shows, and the facts that it rests on."""
    if preview is None or "error" in preview:
        return preview
    brief: StoredPreview = {"summary": preview["summary"], "changes": {}, "basis": preview["basis"], "code": None}
    return {**brief, "diff_digest": preview["diff_digest"]} if "diff_digest" in preview else brief


def was_promised(step: Step) -> bool:
    """Check whether a step was approved with a window to follow, which has not begun."""
    return bool(step.asks and step.asks[-1].data.get("delay")) and not (step.delay or step.has_begun)
