"""What an outside agent does: propose an action, claim it, report on it or withdraw it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from people.keys import keyring
from people.roles import Actor, Role
from runs import clock, starting
from runs.actions import driver, messages, threads, tools
from runs.actions.driver import ActionState, may_go_on, state_of, with_locked_thread
from runs.actions.schemas import ActionIn, ClaimIn, ResultIn
from runs.actions.threads import ThreadWriter
from runs.engine import calls, outcomes
from runs.engine.attempts import AttemptInfo, AttemptResult, Ending
from runs.engine.writer import MustWait, Writer, args_hash, for_step
from runs.gate import Backends
from runs.ids import is_id, new_id
from runs.journal import Entry, Type, events
from runs.journal.records import IntendedRecord
from runs.models import Action, Run
from runs.redaction.patterns import patterns_under
from runs.selectors.access import find_run
from runs.states import LIVE, Pause, State, StepKind, StepState
from runs.steps import Step
from sayso import codec
from sayso.exceptions import Conflict, Forbidden, Invalid, NotFound
from sayso.tools import Effect


@dataclass(frozen=True)
class ActionStatus:
    """An action as one request left it."""

    id: str
    run: Run
    step: Step
    state: ActionState
    granted: bool = False
    messages_id: str | None = None


def propose(actor: Actor, asked: ActionIn, backends: Backends, traceparent: str = "") -> ActionStatus:
    """Record a proposed action and clear it. The same thread and key give the same action, for ever."""
    _require_agent(actor)
    starting.require_reach(actor, asked.agent)
    threads.require_name(actor, asked.agent)
    thread = keyring().keyed_hash("thread", actor.user_id, asked.agent, asked.thread)
    digest = keyring().keyed_hash("action", thread, asked.key)
    while True:
        action = Action.objects.filter(digest=digest).first()
        declaration = None if action else tools.declaration(asked)
        threads.give_to_team(actor, asked.agent)
        run_id = action.run_id if action else threads.run_of(actor, thread, asked, traceparent).id
        writer, found = with_locked_thread(run_id, backends, partial(_record_proposal, asked, digest, declaration))
        if found:
            return _status(writer, *found)


def look(actor: Actor, action_id: str, backends: Backends) -> ActionStatus:
    """Return an action as it stands now."""
    return _act(actor, action_id, backends, lambda writer, step: None)


def claim(actor: Actor, action_id: str, wanted: ClaimIn, backends: Backends) -> ActionStatus:
    """Claim an action in order to run it. Raises `Conflict` unless granted, and records the re-check even then."""
    status = _act(actor, action_id, backends, lambda writer, step: _record_claim(writer, step, wanted))
    if not status.granted:
        why = "under another claim_key" if status.state is ActionState.CLAIMED else "and not allowed"
        raise Conflict(f"Do not run this action: it is {status.state}, {why}.")
    return status


def report(actor: Actor, action_id: str, given: ResultIn, backends: Backends) -> ActionStatus:
    """Record the result of a claimed action."""
    if given.ok and (given.unknown or given.error):
        raise Invalid("`error` and `unknown` go with `ok: false`.", {"ok": "contradicted"})
    return _act(actor, action_id, backends, lambda writer, step: _record_report(writer, step, given))


def withdraw(actor: Actor, action_id: str, backends: Backends) -> ActionStatus:
    """Withdraw an action that has not been claimed."""

    def act(writer: Writer, step: Step) -> None:
        if (state := state_of(writer, step)) in (ActionState.PENDING, ActionState.ALLOWED):
            driver.withdraw(writer, step, "Its agent withdrew it.")
        elif state is not ActionState.WITHDRAWN:
            raise Conflict(f"This action cannot be withdrawn: it is {state}.")

    return _act(actor, action_id, backends, act)


def finish(actor: Actor, run_id: str, output: Any, backends: Backends) -> Run:
    """End a thread at its agent's request."""
    run = find_run(actor, run_id)
    if run.requester_id != actor.user_id or not actor.has(Role.REQUESTER):
        raise Forbidden("Only its own agent can finish a thread. An operator can cancel it.")
    if not run.outside:
        raise Conflict("Only the thread of an outside agent can be finished. This run ends by itself.")

    def act(writer: ThreadWriter) -> None:
        if writer.run.state in LIVE:
            driver.finish(writer, output, "Its agent finished the thread.", actor.name)
        elif writer.run.state != State.COMPLETED:
            raise Conflict(f"This thread cannot be finished: it is {writer.run.state}.")

    return with_locked_thread(run.id, backends, act)[0].run


def _require_agent(actor: Actor) -> None:
    actor.require(Role.REQUESTER, "ask for an action")
    if actor.has(Role.APPROVER, Role.OPERATOR):
        raise Forbidden(
            "This token could also decide, and so approve its own actions. "
            "Give the agent one made with `sayso token add USER --role requester`."
        )


def _act(actor: Actor, action_id: str, backends: Backends, act: Callable[[Writer, Step], bool | None]) -> ActionStatus:
    """Call `act` on an action's step in its locked thread. `act` returns True if it granted a claim."""
    _require_agent(actor)
    run_id, number = _place_of(actor, action_id)
    writer, granted = with_locked_thread(run_id, backends, lambda writer: act(writer, writer.history.steps[number - 1]))
    return _status(writer, action_id, number, bool(granted))


def _place_of(actor: Actor, action_id: str) -> tuple[str, int]:
    """Return the run and the step of one of the actor's own actions."""
    places = Action.objects.values_list("run", "step", "run__agent", "run__requester")
    if is_id(action_id) and (place := places.filter(id=action_id).first()):
        run_id, number, agent, requester_id = place
        if requester_id == actor.user_id and actor.reaches(agent):
            return run_id, number
    raise NotFound("There is no such action, or it is not yours.")


def _status(writer: Writer, action_id: str, number: int, granted: bool, messages_id: str | None = None) -> ActionStatus:
    step = writer.history.steps[number - 1]
    return ActionStatus(action_id, writer.run, step, state_of(writer, step), granted, messages_id)


# What each request appends to its locked thread.


def _record_proposal(
    asked: ActionIn, digest: str, declaration: events.Declaration | None, writer: ThreadWriter
) -> tuple[str, int, bool, str | None] | None:
    """Return the action's id and step, whether it is granted, and its messages' id. None if its thread has moved on."""
    messages_id = None
    action = Action.objects.filter(digest=digest).first()
    has_moved = action.run_id != writer.run.id if action else writer.run.state == State.COMPLETED
    if has_moved:
        return None
    if action is None:
        assert declaration  # It is left out only for an action that was on record already.
        action, messages_id = _add(writer, asked, digest, declaration)
    step = writer.history.steps[action.step - 1]
    if args_hash(step.tool, step.asked) != args_hash(asked.tool, asked.args):
        raise Conflict(f"This key was used for another tool or other arguments, in action {action.id}.")
    # After an approval or a delay, the facts may have changed since the preview: that takes a claim of its own.
    if step.asks or step.delay or not asked.claim_key:
        return action.id, step.number, False, messages_id
    granted = _record_claim(writer, step, ClaimIn(claim_key=asked.claim_key, timeout=asked.timeout))
    return action.id, step.number, granted, messages_id


def _add(
    writer: ThreadWriter, asked: ActionIn, digest: str, declaration: events.Declaration
) -> tuple[Action, str | None]:
    """Append a new action's proposal, and pause the thread if that uses up its budget. Also return its messages' id."""
    run, history = writer.run, writer.history
    if run.ended or run.reason == Pause.BUDGET:
        raise Conflict(f"This thread takes no more actions: run {run.id} is {run.state}.")
    if asked.context and asked.context != history.context:
        raise Invalid("A thread keeps the context of its first action. Leave `context` out, or send the same.")
    said = messages.record(messages.messages_in(asked, writer.sent), writer.sent)
    step = history.add(StepKind.TOOL, asked.tool, asked.args)
    action = Action(id=new_id(), digest=digest, run_id=run.id, step=step.number)
    writer.hide(tools.tool_of(asked.tool, declaration), asked.args)
    change = said.change + for_step(step, Entry(Type.PROPOSED, {"action": action.id, **declaration}))
    if step.number > (most := history.budget.get("steps", threads.STEPS)):
        change += writer.notifier.tell_owner(run, "run.paused", f"{run.id} {run.head_seq}")
        change += Entry(Type.PAUSED, {"reason": Pause.BUDGET, "detail": f"It has used its budget of {most:,} steps."})
    writer.commit(change)
    action.save(force_insert=True)
    return action, said.id


def _record_claim(writer: Writer, step: Step, wanted: ClaimIn) -> bool:
    """Claim a step, and return whether that is granted. A retry under the same key is granted again."""
    digest = _digest_of(wanted.claim_key)
    if step.state is StepState.RUNNING and step.intent:
        return bool(step.intent.data["claim"] == digest) and not writer.run.ended
    if step.state is not StepState.PENDING or not may_go_on(writer, step):
        return False
    fresh = tools.stored_preview(wanted.preview)
    if wanted.basis is not None and (preview := fresh or driver.last_preview(step)):
        fresh = preview | {"basis": wanted.basis}
    intents = len(step.intents)
    with suppress(MustWait):  # Its delay is not over.
        calls.advance(driver.ClaimHandler(writer, step, digest, wanted.timeout, fresh))
    return len(step.intents) > intents


def _record_report(writer: Writer, step: Step, given: ResultIn) -> None:
    intent = _intent_answered(step, given.claim_key)
    tried = AttemptInfo(driver.tool_for(step), step.args, intent.data["attempt"])
    if given.ok and step.state is StepState.FAILED and tried.number in step.answered:
        raise Conflict("This claim was answered already, with `ok: false`: the record says that nothing happened.")
    is_unsure = given.unknown and tried.tool.effect is not Effect.READ
    doubt = step.doubts.get(tried.number)
    if tried.number in step.answered or (is_unsure and doubt and doubt.returned):
        return  # A repeat: the attempt's end is known, or all that was said before is that it is not.
    ending = Ending.RETURNED if given.ok else Ending.RAISED if is_unsure else Ending.FAILED
    took = min(round((clock.now() - intent.at).total_seconds() * 1000), 2**31 - 1)
    error = "" if given.ok else codec.as_text(given.error or "Its agent gave no reason.")[:10_000]
    outcome = AttemptResult(ending, given.result, error, duration_ms=took).bounded(tried.tool.effect)
    patterns = patterns_under(writer.journal.authority)
    writer.commit(outcomes.conclude(writer, step, tried, outcome.scrubbed(patterns)))


def _intent_answered(step: Step, claim_key: str | None) -> IntendedRecord:
    """Return the claim that has this key, or the latest if there is no key."""
    for intent in step.intents[::-1]:
        if claim_key is None or intent.data["claim"] == _digest_of(claim_key):
            return intent
    raise Conflict("This action takes no result, since it was not claimed, or not under that claim_key.")


def _digest_of(claim_key: str) -> str:
    return keyring().keyed_hash("claim", claim_key)
