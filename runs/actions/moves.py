"""What an agent's proposal, claim and report each append to its locked thread."""

from typing import Any

from people.keys import keyring
from people.prepared import Prepared
from people.refusals import Conflict, Invalid
from runs import clock, wiring
from runs.actions import declared, tending, threads
from runs.actions.schemas import ActionIn, ClaimIn, ResultIn
from runs.actions.states import may_go_on
from runs.engine import clearance, outcomes
from runs.engine.attempts import Ending, Outcome, Try
from runs.engine.entries import args_hash, entry
from runs.engine.writer import Writer
from runs.hiding import redaction
from runs.ids import new_id
from runs.journal import Entry, Record, Type
from runs.models import Action
from runs.states import Pause, State, StepKind, StepState
from runs.steps import Step
from sayso import codec
from sayso.tools import Effect

BY_DIGEST = Prepared(lambda digest: Action.objects.filter(digest=digest))


def propose(asked: ActionIn, digest: str, declaration: dict[str, Any], writer: Writer) -> tuple[str, int, bool] | None:
    """The action's id, its step and whether it is granted. None if the thread has moved to another run meanwhile."""
    action = BY_DIGEST.first(digest)
    has_moved = action.run_id != writer.run.id if action else writer.run.state == State.COMPLETED
    if has_moved:
        return None
    action = action or _add(writer, asked, digest, declaration)
    step = writer.history.steps[action.step - 1]
    if args_hash(step.tool, step.asked) != args_hash(asked.tool, asked.args):
        raise Conflict(f"This key was used for another tool or other arguments, in action {action.id}.")
    # With an approval behind it, the facts may have changed since the preview: that takes a claim of its own.
    if step.asks or not asked.claim_key:
        return action.id, step.number, False
    return action.id, step.number, claim(writer, step, ClaimIn(claim_key=asked.claim_key, timeout=asked.timeout))


def _add(writer: Writer, asked: ActionIn, digest: str, declaration: dict[str, Any]) -> Action:
    run, history = writer.run, writer.history
    if run.ended or run.reason == Pause.BUDGET:
        raise Conflict(f"This thread takes no more actions: run {run.id} is {run.state}.")
    if asked.context and asked.context != history.context:
        raise Invalid("A thread keeps the context of its first action. Leave `context` out, or send the same.")
    step = history.add(StepKind.TOOL, asked.tool, asked.args)
    action = Action(id=new_id(), digest=digest, run_id=run.id, step=step.number)
    writer.hide(declared.tool_of(asked.tool, declaration), asked.args)
    change = threads.news(history, asked.messages) + entry(step, Type.PROPOSED, action=action.id, **declaration)
    if step.number > (most := history.budget.get("steps", threads.STEPS)):
        change += wiring.gate.tell_owner(run, "run.paused", f"{run.id} {run.head_seq}")
        change += Entry(Type.PAUSED, {"reason": Pause.BUDGET, "detail": f"It has used its budget of {most:,} steps."})
    writer.commit(change)
    action.save(force_insert=True)
    return action


def claim(writer: Writer, step: Step, wanted: ClaimIn) -> bool:
    """Whether it is granted. A retry under the same key is granted again."""
    digest = _digest_of(wanted.claim_key)
    if step.state is StepState.RUNNING and step.intent:
        return bool(step.intent.data["claim"] == digest) and not writer.run.ended
    if step.state is not StepState.PENDING or not may_go_on(writer, step):
        return False
    fresh = declared.stated(wanted.preview)
    if wanted.basis is not None and (preview := fresh or tending.last_preview(step)):
        fresh = preview | {"basis": wanted.basis}
    if cleared := tending.clear(writer, step, fresh):
        writer.commit(clearance.intent(writer.run, step, cleared, worker="", timeout=wanted.timeout, claim=digest))
    return cleared is not None


def report(writer: Writer, step: Step, given: ResultIn) -> None:
    intent = _intent_answered(step, given.claim_key)
    tried = Try(tending.tool_for(step), step.args, intent.data["attempt"])
    if given.ok and step.state is StepState.FAILED and tried.number in step.answered:
        raise Conflict("This claim was answered already, with `ok: false`: the record says that nothing happened.")
    is_unsure = given.unknown and tried.tool.effect is not Effect.READ
    doubt = step.doubts.get(tried.number)
    if tried.number in step.answered or (is_unsure and doubt and doubt.returned):
        return  # A repeat: the attempt's end is known, or all that was said before is that it is not.
    ending = Ending.RETURNED if given.ok else Ending.RAISED if is_unsure else Ending.FAILED
    took = min(round((clock.now() - intent.at).total_seconds() * 1000), 2**31 - 1)
    error = "" if given.ok else codec.as_text(given.error or "Its agent gave no reason.")[:10_000]
    outcome = Outcome(ending, given.result, error, duration_ms=took).bounded(tried.tool.effect)
    patterns = redaction.patterns_under(writer.journal.authority)
    writer.commit(outcomes.conclude(writer.run, step, tried, outcome.scrubbed(patterns)))


def _intent_answered(step: Step, claim_key: str | None) -> Record:
    """The claim that has this key, or with no key the latest."""
    for intent in reversed(step.intents):
        if claim_key is None or intent.data["claim"] == _digest_of(claim_key):
            return intent
    raise Conflict("This action takes no result, since it was not claimed, or not under that claim_key.")


def _digest_of(claim_key: str) -> str:
    return keyring().keyed_hash("claim", claim_key)
