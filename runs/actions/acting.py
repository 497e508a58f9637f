"""What an outside agent does: propose an action, claim it, report on it or withdraw it, and finish its thread."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from people.keys import keyring
from people.prepared import Prepared
from people.refusals import Conflict, Forbidden, Invalid, NotFound
from people.roles import Actor, Role
from runs.actions import declared, moves, tending, threads
from runs.actions.folds import ThreadWriter
from runs.actions.schemas import ActionIn, ClaimIn, ResultIn
from runs.actions.states import ActionState, state_of
from runs.actions.tending import in_thread
from runs.control import starting
from runs.engine.writer import Writer
from runs.ids import is_id
from runs.models import Action, Run
from runs.reading.access import find_run
from runs.states import LIVE, State
from runs.steps import Step

_PLACE = Prepared(lambda id: Action.objects.filter(id=id).values_list("run", "step", "run__agent", "run__requester"))


@dataclass(frozen=True)
class ActionStanding:
    """An action as one request left it."""

    id: str
    run: Run
    step: Step
    state: ActionState
    granted: bool = False


def propose(actor: Actor, asked: ActionIn, traceparent: str = "") -> ActionStanding:
    """The same thread and key give the same action, for ever."""
    _require_agent(actor)
    starting.require_reach(actor, asked.agent)
    thread = keyring().keyed_hash("thread", actor.user_id, asked.agent, asked.thread)
    digest = keyring().keyed_hash("action", thread, asked.key)
    while True:
        action = moves.BY_DIGEST.first(digest)
        declaration = {} if action else declared.declaration(asked)
        run_id = action.run_id if action else threads.run_of(actor, thread, asked, traceparent).id
        writer, found = in_thread(run_id, partial(moves.propose, asked, digest, declaration))
        if found:
            return _standing(writer, *found)


def look(actor: Actor, action_id: str) -> ActionStanding:
    return _act(actor, action_id, lambda writer, step: None)


def claim(actor: Actor, action_id: str, wanted: ClaimIn) -> ActionStanding:
    """Raises `Conflict` unless it is granted. What the re-check found is recorded even so."""
    standing = _act(actor, action_id, lambda writer, step: moves.claim(writer, step, wanted))
    if not standing.granted:
        why = "under another claim_key" if standing.state is ActionState.CLAIMED else "and not allowed"
        raise Conflict(f"Do not run this action: it is {standing.state}, {why}.")
    return standing


def report(actor: Actor, action_id: str, given: ResultIn) -> ActionStanding:
    if given.ok and (given.unknown or given.error):
        raise Invalid("`error` and `unknown` go with `ok: false`.", {"ok": "contradicted"})
    return _act(actor, action_id, lambda writer, step: moves.report(writer, step, given))


def withdraw(actor: Actor, action_id: str) -> ActionStanding:
    def act(writer: Writer, step: Step) -> None:
        if (state := state_of(writer, step)) in (ActionState.PENDING, ActionState.ALLOWED):
            tending.withdraw(writer, step, "Its agent withdrew it.")
        elif state is not ActionState.WITHDRAWN:
            raise Conflict(f"This action cannot be withdrawn: it is {state}.")

    return _act(actor, action_id, act)


def finish(actor: Actor, run_id: str, output: Any) -> Run:
    run = find_run(actor, run_id)
    if run.requester_id != actor.user_id or not actor.has(Role.REQUESTER):
        raise Forbidden("Only its own agent can finish a thread. An operator can cancel it.")
    if not run.outside:
        raise Conflict("Only the thread of an outside agent can be finished. This run ends by itself.")

    def act(writer: ThreadWriter) -> None:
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


def _act(actor: Actor, action_id: str, act: Callable[[Writer, Step], bool | None]) -> ActionStanding:
    """`act` returns True if it granted a claim."""
    _require_agent(actor)
    run_id, number = _place_of(actor, action_id)
    writer, granted = in_thread(run_id, lambda writer: act(writer, writer.history.steps[number - 1]))
    return _standing(writer, action_id, number, bool(granted))


def _place_of(actor: Actor, action_id: str) -> tuple[str, int]:
    if is_id(action_id) and (place := _PLACE.first(action_id)):
        run_id, number, agent, requester_id = place
        if requester_id == actor.user_id and actor.reaches(agent):
            return run_id, number
    raise NotFound("There is no such action, or it is not yours.")


def _standing(writer: Writer, action_id: str, number: int, granted: bool) -> ActionStanding:
    step = writer.history.steps[number - 1]
    return ActionStanding(action_id, writer.run, step, state_of(writer, step), granted)
