"""Starting a run."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, Q

from people.keys import keyring
from people.roles import COMMAND_LINE, Actor, Role
from people.sql import Selected, Statement
from runs import clock, conversations, faults, teams
from runs.engine import cancelling
from runs.engine.writer import Waiting
from runs.files import intake
from runs.gate import Backends
from runs.ids import new_id
from runs.journal import Change, Entry, Erased, Journal, Type, events, locked
from runs.models import PublishedAgent, Run
from runs.schemas import LABEL_KEY, LABEL_VALUE, MAX_LABELS
from runs.selectors.access import find_run
from runs.states import ENDED, Wait
from sayso import Budget, File
from sayso.exceptions import Conflict, DefinitionError, Forbidden, Invalid, NotFound, suggest
from sayso.options import NAME
from sayso.schemas import Schema, fields_not_json
from sayso.sizes import MAX_REQUEST_BYTES, exceeds

IF_WAITING = ("queue", "interrupt")
_LATER_DEFAULTS: list[tuple[str, Any]] = [("if_waiting", "queue"), ("files", ()), ("files", []), ("message", "")]
_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")

_AGENT = Selected(PublishedAgent, "agent")
_AGENT_NAMED = Statement(f"SELECT {_AGENT} FROM runs_publishedagent agent WHERE name = :name")


class TooLarge(Invalid):
    status = 413
    title = "Too large"


@dataclass(frozen=True)
class RunRequest:
    """What a caller gives to start a run."""

    agent: str
    input: Any
    context: dict[str, Any] | None = None
    labels: dict[str, str] = field(default_factory=dict)
    budget: dict[str, Any] = field(default_factory=dict)
    continues: str | None = None
    if_waiting: str = "queue"
    """What becomes of the conversation's unfinished turns: one of `IF_WAITING`."""
    files: Sequence[File] = field(default=(), kw_only=True)
    message: str = field(default="", kw_only=True)
    """For a front end that sends its history again and again: a keyed hash of the message that this turn answers."""


def start(
    actor: Actor,
    request: RunRequest,
    *,
    idempotency_key: str = "",
    traceparent: str = "",
    backends: Backends | None = None,
    admit: Callable[[Run, events.Created], None] | None = None,
) -> Run:
    """Validate a request, store a new run and return it.

    Once this returns, the run is stored and will be taken up whatever becomes of the message that announces it.
    A request that may interrupt needs `backends`. `admit` is called first in the transaction that stores the run, and
    may amend it or refuse it.
    """
    actor.require(Role.REQUESTER, "start a run")
    agent = find_agent(actor, request.agent.strip())
    # The command line has no such limit, and may pipe in more.
    if actor.via != COMMAND_LINE.via and exceeds([request.input, request.context], MAX_REQUEST_BYTES):
        raise TooLarge(f"A request may be at most {MAX_REQUEST_BYTES >> 20} MB, apart from its `files`.")
    check(request, agent)
    run = new_run(actor, agent.name, request.labels, traceparent)
    data = events.Created(
        input=request.input, context=request.context or {}, labels=request.labels, budget=request.budget
    )
    if request.files:
        data["files"] = intake.accepted(request.files)
    if request.message:
        data["message"] = request.message
    if request.continues is not None:
        run.continues, inherited = _continued(actor, agent.name, request.continues.strip(), request.context)
        run.conversation, data["context"] = run.continues.conversation, inherited["context"]
        if "originals" in inherited:
            data["originals"] = inherited["originals"]
    # Without these defaults, so that a request from before their options existed is still known when it is repeated.
    asked = {name: value for name, value in vars(request).items() if (name, value) not in _LATER_DEFAULTS}
    set_idempotency_key(run, data, actor, idempotency_key, asked)
    try:
        with transaction.atomic():
            if admit:
                admit(run, data)
            open_turns = _join_conversation(actor, run, data, request)
            journal = Journal.create(run)  # A repeat stops here, and so interrupts nothing.
            change = created_by(actor, data)
            if open_turns and request.if_waiting == "interrupt":
                assert backends
                _interrupt(actor, open_turns, run, backends)
            elif open_turns:
                deadline = (agent.budget | request.budget).get("deadline_seconds")
                change += Waiting(Wait.TURN, clock.after(deadline) if deadline else None, open_turns[-1].id).entry
            journal.append(change)
    except IntegrityError:
        return first_with_key(run, data)
    return journal.run


def set_idempotency_key(
    run: Run, created: events.Created, actor: Actor, idempotency_key: str, request: dict[str, Any]
) -> None:
    """Set the run's idempotency key, and return the first event's data that tells a repeat from another request."""
    if idempotency_key:
        run.idempotency_key = _stored_key(actor, idempotency_key)
        created["request"] = keyring().keyed_hash(request)


def _stored_key(actor: Actor, idempotency_key: str) -> str:
    return keyring().keyed_hash("idempotency", actor.name, idempotency_key)


def started_with_key(actor: Actor, idempotency_key: str) -> Run | None:
    """Return the run that this actor started with an idempotency key, if there is one."""
    return Run.objects.filter(idempotency_key=_stored_key(actor, idempotency_key), idempotency_key__gt="").first()


def first_with_key(repeat: Run, created: events.Created) -> Run:
    """Return the run that first used this idempotency key, or raise `Conflict` if its request differed."""
    first = Run.objects.get(idempotency_key=repeat.idempotency_key, idempotency_key__gt="")
    if Journal(first).created().data["request"] != created["request"]:
        raise Conflict(f"This Idempotency-Key was used for a different request, run {first.id}.") from None
    return first


def new_run(actor: Actor, agent: str, labels: dict[str, str], traceparent: str = "") -> Run:
    """Return an unsaved run that is the first of its conversation.

    A malformed `traceparent` is ignored, as its standard asks.
    """
    run = Run(id=new_id(), agent=agent, requester_id=actor.user_id, labels=labels)
    run.conversation, run.traceparent = run.id, traceparent if _TRACEPARENT.fullmatch(traceparent) else ""
    return run


def created_by(actor: Actor, data: events.Created) -> Change:
    """Build the change that holds a run's first event."""
    return Change.of(Entry(Type.CREATED, {**data, "via": actor.via}, actor=actor.name if actor.user_id else ""))


def check_budget(limits: dict[str, Any]) -> None:
    known = [each.name for each in dataclasses.fields(Budget)]
    for name in limits.keys() - known:
        raise Invalid(f"A budget has no {name[:64]!r}. {suggest(name, known)}")
    try:
        Budget(**limits)
    except DefinitionError as error:
        raise Invalid(str(error)) from None


def require_reach(actor: Actor, name: str) -> None:
    """Raise `Forbidden` if the actor's token is limited to other agents."""
    if not actor.token_reaches(name):
        raise Forbidden(f"This token is limited to the agents {', '.join(sorted(actor.agents or []))}.")


def find_agent(actor: Actor, name: str, doing: str = "start it") -> PublishedAgent:
    """Return the published agent of this name, if Sayso runs it and the actor may act on it.

    Another team's agent is refused in the same words as one that does not exist.
    """
    require_reach(actor, name)
    if NAME.fullmatch(name) and actor.reaches(name) and (row := _AGENT_NAMED.first(name=name)):
        agent = _AGENT.read(row)
        actor.require_team(doing.replace(" it", f" {name}"), name)
        if not agent.is_hosted:
            raise Invalid(f"The agent {name!r} runs elsewhere, so Sayso cannot {doing}.", {"agent": "runs elsewhere"})
        return agent
    known = [each for each in PublishedAgent.objects.values_list("name", flat=True) if actor.reaches(each)]
    hint = suggest(name, known) if known else "No worker has reported one yet: start one with `sayso serve AGENTS`."
    if not known and actor.closed_agents:
        hint = "An admin can add you to the team whose agent you need."
    raise Invalid(f"There is no agent {name[:80]!r}. {hint}", {"agent": "unknown"})


def check(request: RunRequest, agent: PublishedAgent) -> None:
    """Raise `Invalid` unless the request's input, context, labels and budget are valid for the agent."""
    problems = fields_not_json({"input": request.input, "context": request.context})
    if not problems and agent.input_schema:
        found = Schema(agent.input_schema).problems(request.input)
        problems = {f"input.{place}".rstrip("."): text for place, text in found.items()}
    if agent.kind == "model" and not request.files and (request.input is None or not str(request.input).strip()):
        problems["input"] = "is empty, so the model would have nothing to answer"
    if request.if_waiting not in IF_WAITING:
        problems["if_waiting"] = f"must be {' or '.join(IF_WAITING)}"
    elif request.if_waiting == "interrupt" and request.continues is None:
        problems["if_waiting"] = "needs `continues`, since a first turn has nothing to interrupt"
    problems |= label_problems(request.labels)
    if problems:
        raise Invalid.at(problems)
    check_budget(request.budget)


def label_problems(labels: dict[str, str]) -> dict[str, str]:
    """Return what is wrong with a run's labels, by place."""
    problems = {}
    if len(labels) > MAX_LABELS:
        problems["labels"] = f"a run may have at most {MAX_LABELS}"
    for key, value in labels.items():
        if not LABEL_KEY.fullmatch(key):
            problems["labels"] = f"the key {key[:80]!r} must start with a letter and be up to 64 letters, digits, _./-"
        elif not LABEL_VALUE.fullmatch(value):
            problems[f"labels.{key}"] = "must be one line of at most 256 characters"
    return problems


def _continued(actor: Actor, agent: str, run_id: str, given: dict[str, Any] | None) -> tuple[Run, events.Created]:
    """Return the run to continue, and the data that passes on from it.

    A fork's later turns know no more of its original's writes than it does.
    """
    try:
        earlier = find_run(actor, run_id)
    except NotFound as error:
        raise Invalid(f"continues: {error}", {"continues": "unknown"}) from None
    if not earlier.is_turn:
        kind = f"a child of run {earlier.parent_id}; continue that one" if earlier.parent_id else "an outside agent's"
        kind = f"an undo of run {earlier.undoes_id}; continue that one" if earlier.undoes_id else kind
        raise Invalid(f"continues: This run is {kind}.", {"continues": "not a turn of a conversation"})
    if teams.team_of(earlier, actor) != actor.team_of(agent):
        why = f"A conversation stays in one team, and {agent} is not of the same team as this run."
        raise Invalid(f"continues: {why}", {"continues": "of another team"})
    created = Journal(earlier).created().data
    if given and given != created["context"]:
        raise Invalid("A run that continues another has that run's context. Leave `context` out, or send the same.")
    return earlier, created


def _join_conversation(actor: Actor, run: Run, data: events.Created, request: RunRequest) -> list[Run]:
    """Lock a new turn's conversation, give the turn its place and labels, and return the unfinished turns before it."""
    if run.continues is None:
        return []
    faults.point("before:turn")
    with locked(run.conversation) as first:  # Which also keeps it from being erased and continued at once.
        if first.run.erased_at:
            raise Erased(first.run)
        named = Run.objects.annotate(has_later=Exists(Run.objects.filter(continues=OuterRef("id"))))
        line: list[Run] = [turn := named.get(id=run.continues.id)]
        line += _turns_after(turn) if turn.has_later else []
    open_turns = [each for each in line if not each.ended]
    # The named turn may itself be in line, behind the one that waits.
    if request.if_waiting == "interrupt" and conversations.latest_earlier(turn, ~Q(state__in=ENDED)):
        open_turns[:0] = [each for each in conversations.earlier_runs(turn) if not each.ended]
    # An interruption never branches off, or it would lose a message whose turn had ended just before it came.
    if open_turns or request.if_waiting == "interrupt":
        try:
            run.continues = find_run(actor, line[-1].id)
        except NotFound:
            advice = "Send this once that turn has ended" if open_turns else "Send this without `if_waiting`"
            raise Conflict(f"Someone else has added a turn to this conversation. {advice}.") from None
    run.labels = data["labels"] = run.continues.labels | request.labels
    if len(run.labels) > MAX_LABELS:
        raise Invalid.at({"labels": f"a run may have at most {MAX_LABELS}, with those of its conversation"})
    return open_turns


def _turns_after(turn: Run) -> list[Run]:
    """Return the last of the turns that follow one, and any before that which have not ended."""
    turns = Run.objects.filter(conversation=turn.conversation, parent=None).order_by("id")
    # Where a turn was continued twice, the later branch counts.
    following, line = dict(turns.values_list("continues", "id")), [turn.id]
    while later := following.pop(line[-1], None):
        line.append(later)
    found = turns.filter(~Q(state__in=ENDED) | Q(id=line[-1])).in_bulk()
    return [found[each] for each in line[1:] if each in found]


def _interrupt(actor: Actor, turns: list[Run], new: Run, backends: Backends) -> None:
    """Interrupt those of these turns that have still not ended once they are locked."""
    why = cancelling.Cancellation(f"{actor.name} wrote again, which interrupted it.", actor.name, new.id)
    for turn in turns:
        with locked(turn.id) as journal:
            if not journal.run.ended:
                cancelling.require_right(actor, journal.run, "interrupt")
                cancelling.cancel_tree(journal, why, backends)
