"""What an outside agent does: propose an action, claim it, report on it or withdraw it, and finish its thread."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from people.keys import keyring
from people.prepared import Prepared
from people.refusals import Conflict, Forbidden, Invalid, NotFound
from people.roles import Actor, Role
from runs import clock, redaction, starting, wiring
from runs.access import find_run
from runs.actions import declared, tending, threads
from runs.actions.schemas import ActionIn, ClaimIn, ResultIn
from runs.actions.states import ActionState, may_go_on, state_of
from runs.actions.tending import in_thread
from runs.engine import clearance, outcomes
from runs.engine.attempts import Ending, Outcome, Try
from runs.engine.entries import args_hash, entry
from runs.engine.writer import Writer
from runs.ids import is_id, new_id
from runs.journal import Entry, Type
from runs.models import Action, Run
from runs.states import LIVE, Pause, State, StepKind, StepState
from runs.steps import Step
from sayso import codec
from sayso.tools import Effect

_BY_DIGEST = Prepared(lambda digest: Action.objects.filter(digest=digest))
_PLACE = Prepared(lambda id: Action.objects.filter(id=id).values_list("run", "step", "run__agent", "run__requester"))


@dataclass(frozen=True)
class Standing:
    """An action as one request left it."""

    id: str
    run: Run
    step: Step
    state: ActionState
    granted: bool = False


def propose(actor: Actor, asked: ActionIn, traceparent: str = "") -> Standing:
    """The same thread and key give the same action, for ever."""
    _require_agent(actor)
    starting.require_reach(actor, asked.agent)
    thread = keyring().keyed_hash("thread", actor.user_id, asked.agent, asked.thread)
    digest = keyring().keyed_hash("action", thread, asked.key)
    while True:
        action = _BY_DIGEST.first(digest)
        declaration = {} if action else declared.declaration(asked)
        run_id = action.run_id if action else threads.run_of(actor, thread, asked, traceparent).id
        writer, found = in_thread(run_id, partial(_propose, asked, digest, declaration))
        if found:
            return _standing(writer, *found)


def look(actor: Actor, action_id: str) -> Standing:
    return _act(actor, action_id, lambda writer, step: False)


def claim(actor: Actor, action_id: str, wanted: ClaimIn) -> Standing:
    """Raises `Conflict` unless it is granted. What the re-check found is recorded even so."""
    standing = _act(actor, action_id, lambda writer, step: _claim(writer, step, wanted))
    if not standing.granted:
        why = "under another claim_key" if standing.state is ActionState.CLAIMED else "and not allowed"
        raise Conflict(f"Do not run this action: it is {standing.state}, {why}.")
    return standing


def report(actor: Actor, action_id: str, given: ResultIn) -> Standing:
    if given.ok and (given.unknown or given.error):
        raise Invalid("`error` and `unknown` go with `ok: false`.", {"ok": "contradicted"})
    return _act(actor, action_id, lambda writer, step: _report(writer, step, given))


def withdraw(actor: Actor, action_id: str) -> Standing:
    def act(writer: Writer, step: Step) -> bool:
        if (state := state_of(writer, step)) in (ActionState.PENDING, ActionState.ALLOWED):
            tending.withdraw(writer, step, "Its agent withdrew it.")
        elif state is not ActionState.WITHDRAWN:
            raise Conflict(f"This action cannot be withdrawn: it is {state}.")
        return False

    return _act(actor, action_id, act)


def finish(actor: Actor, run_id: str, output: Any) -> Run:
    run = find_run(actor, run_id)
    if run.requester_id != actor.user_id or not actor.has(Role.REQUESTER):
        raise Forbidden("Only its own agent can finish a thread. An operator can cancel it.")
    if not run.outside:
        raise Conflict("Only the thread of an outside agent can be finished. This run ends by itself.")

    def act(writer: Writer) -> None:
        if writer.run.state in LIVE:
            tending.finish(writer, output, "Its agent finished the thread.", actor.name)
        elif writer.run.state != State.COMPLETED:
            raise Conflict(f"This thread cannot be finished: it is {writer.run.state}.")

    return in_thread(run.id, act)[0].run


def _require_agent(actor: Actor) -> None:
    actor.require(Role.REQUESTER, "ask for an action")
    if actor.has(Role.APPROVER, Role.OPERATOR):
        raise Forbidden(
            "This token could also decide, and so approve its own actions. "
            "Give the agent one made with `sayso token add USER --role requester`."
        )


def _act(actor: Actor, action_id: str, act: Callable[[Writer, Step], bool]) -> Standing:
    _require_agent(actor)
    run_id, number, agent, owner = (is_id(action_id) and _PLACE.first(action_id)) or ("", 0, "", None)
    if not run_id or owner != actor.user_id or not actor.reaches(agent):
        raise NotFound("There is no such action, or it is not yours.")
    writer, granted = in_thread(run_id, lambda writer: act(writer, writer.history.steps[number - 1]))
    return _standing(writer, action_id, number, granted)


def _standing(writer: Writer, action_id: str, number: int, granted: bool) -> Standing:
    step = writer.history.steps[number - 1]
    return Standing(action_id, writer.run, step, state_of(writer, step), granted)


def _propose(asked: ActionIn, digest: str, declaration: dict[str, Any], writer: Writer) -> tuple[str, int, bool] | None:
    """None if the thread has moved to another run since it was looked up."""
    action = _BY_DIGEST.first(digest)
    if action.run_id != writer.run.id if action else writer.run.state == State.COMPLETED:
        return None
    action = action or _add(writer, asked, digest, declaration)
    step = writer.history.steps[action.step - 1]
    if args_hash(step.tool, step.asked) != args_hash(asked.tool, asked.args):
        raise Conflict(f"This key was used for another tool or other arguments, in action {action.id}.")
    # With an approval behind it, the facts may have changed since the preview: that takes a claim of its own.
    key = None if step.asks else asked.claim_key
    wanted = ClaimIn(claim_key=key, timeout=asked.timeout) if key else None
    return action.id, step.number, bool(wanted and _claim(writer, step, wanted))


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
    writer.decide(change)
    action.save(force_insert=True)
    return action


def _claim(writer: Writer, step: Step, wanted: ClaimIn) -> bool:
    claim = keyring().keyed_hash("claim", wanted.claim_key)
    if step.state is StepState.RUNNING and step.intent:
        return bool(step.intent.data["claim"] == claim) and not writer.run.ended
    if step.state is not StepState.PENDING or not may_go_on(writer, step):
        return False
    fresh = declared.stated(wanted.preview)
    if wanted.basis is not None and (preview := fresh or tending.last_preview(step)):
        fresh = preview | {"basis": wanted.basis}
    if cleared := tending.clear(writer, step, fresh):
        writer.decide(clearance.intent(writer.run, step, cleared, worker="", timeout=wanted.timeout, claim=claim))
    return cleared is not None


def _report(writer: Writer, step: Step, given: ResultIn) -> bool:
    claim = keyring().keyed_hash("claim", given.claim_key)
    intent = next(
        (each for each in reversed(step.intents) if given.claim_key is None or each.data["claim"] == claim), None
    )
    if intent is None:
        raise Conflict("This action takes no result, since it was not claimed, or not under that claim_key.")
    tried = Try(tending.tool_for(step), step.args, intent.data["attempt"])
    is_unsure = given.unknown and tried.tool.effect is not Effect.READ
    doubt = step.doubts.get(tried.number)
    if given.ok and step.state is StepState.FAILED and tried.number in step.answered:
        raise Conflict("This claim was answered already, with `ok: false`: the record says that nothing happened.")
    # Otherwise it is a repeat: the attempt's end is known, or all that was said is that it is not.
    if tried.number not in step.answered and not (is_unsure and doubt and doubt.returned):
        ending = Ending.RETURNED if given.ok else Ending.RAISED if is_unsure else Ending.FAILED
        took = min(round((clock.now() - intent.at).total_seconds() * 1000), 2**31 - 1)
        error = "" if given.ok else codec.as_text(given.error or "Its agent gave no reason.")[:10_000]
        outcome = Outcome(ending, given.result, error, duration_ms=took).bounded(tried.tool.effect)
        patterns = redaction.patterns_under(writer.journal.authority)
        writer.decide(outcomes.conclude(writer.run, step, tried, outcome.scrubbed(patterns)))
    return False
