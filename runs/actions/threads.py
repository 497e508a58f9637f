"""Finds or starts the run that stands for an outside agent's thread, and records the messages that it sends.

The histories of the latest threads are cached between requests, so that a long one costs no more than a short one.
"""

import threading
from contextlib import suppress
from typing import Any

from django.db import IntegrityError, transaction

from people import teams
from people.admin_chain import admin_change
from people.roles import Actor
from runs import clock, starting
from runs.actions.schemas import ActionIn, MessageIn
from runs.engine.writer import Waiting, Writer
from runs.gate import Backends
from runs.history import History
from runs.journal import Change, Entry, Journal, Type, events, locked
from runs.journal.values import Message
from runs.models import PublishedAgent, Run, Thread
from runs.states import Flag, State, Wait
from runs.steps import Step
from sayso import codec
from sayso.exceptions import Forbidden

_KEPT = 64
_histories: dict[str, tuple[Run, History, int]] = {}
_lock = threading.Lock()


class ThreadWriter(Writer):
    """The writer of a request that has locked a thread's row."""

    def __init__(self, journal: Journal, history: History, backends: Backends, settled: int = 0) -> None:
        super().__init__(journal, history, backends)
        self.settled = settled
        """So many steps from the start are known to have ended. A thread never takes such a step up again."""

    @property
    def open_steps(self) -> list[Step]:
        steps = self.history.steps
        while self.settled < len(steps) and steps[self.settled].settled:
            self.settled += 1
        return [step for step in steps[self.settled :] if not step.settled]


def writer_for(journal: Journal, backends: Backends) -> ThreadWriter:
    """Return a writer for a locked thread. Its history leaves the cache until `cache_history` follows a commit."""
    with _lock:
        kept = _histories.pop(journal.run.id, None)
    if kept is None or kept[0].head_seq > journal.run.head_seq or journal.run.erased_at:
        return ThreadWriter(journal, History(journal.read()), backends)
    seen, history, settled = kept
    if bytes(seen.head_hash) != bytes(journal.run.head_hash):
        for record in journal.read(since=seen):
            history.apply(record)
    return ThreadWriter(journal, history, backends, settled)


def cache_history(writer: ThreadWriter) -> None:
    """Cache a thread's history for its next request."""
    with _lock:
        _histories[writer.run.id] = (writer.run, writer.history, writer.settled)
        if len(_histories) > _KEPT:
            del _histories[next(iter(_histories))]


STEPS = 10_000
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "developer": "system"}


def require_name(actor: Actor, agent: str) -> None:
    """Raise `Forbidden` if an agent belongs to a team and the token is not that team's."""
    if actor.team_of(agent) not in ("", actor.token_team):
        raise _name_taken(agent)


def give_to_team(actor: Actor, agent: str) -> None:
    """Give an agent with no team to the token's, with its earlier runs.

    If another user has used the name, that takes a token which an admin made for this agent by name.
    """
    if not actor.token_team or actor.team_of(agent):
        return
    with admin_change(actor):
        if (team := teams.team_of(agent)) == actor.token_team:
            return
        is_others = actor.agents is None and Run.objects.filter(agent=agent).exclude(requester=actor.user_id).exists()
        if team or is_others or _published(agent).is_hosted:
            raise _name_taken(agent)
        teams.assign(actor, agent, actor.token_team)


def _name_taken(agent: str) -> Forbidden:
    return Forbidden(
        f"This token may not use the agent name {agent!r}. Choose another, or ask an admin for a token made with "
        f"`--team` and `--agent {agent}`."
    )


def _published(agent: str) -> PublishedAgent:
    described = {"kind": "outside", "version": "", "budget": {"steps": STEPS}}
    return PublishedAgent.objects.get_or_create(name=agent, defaults=described)[0]


def run_of(actor: Actor, digest: str, action: ActionIn, traceparent: str) -> Run:
    """Return a thread's open run. If the last has finished, start a new one that continues it."""
    while True:
        latest = Run.objects.filter(id__in=Thread.objects.filter(digest=digest).values("run")).first()
        if latest and latest.state != State.COMPLETED and not latest.erased_at:
            return latest
        with suppress(IntegrityError), transaction.atomic():
            run = _start(actor, action, traceparent, latest if latest and not latest.erased_at else None)
            if latest is None:
                Thread.objects.create(digest=digest, run=run)
            elif not Thread.objects.filter(digest=digest, run=latest).update(run=run):
                raise IntegrityError  # Another request has just continued it.


def new_messages(history: History, given: list[MessageIn] | None) -> Change:
    """Return the event for messages that are not yet on record. An agent may send all each time, or only the latest."""
    if not (messages := _plain(given)):
        return Change()
    known = [message for record in history.said for message in record.data["messages"]]
    overlap = _overlap(known, messages)
    if not (new := messages[overlap:]):
        return Change()
    # Without an overlap, an old message that is sent again must not pass for new input from a person.
    heard = any(each["role"] == "user" and (overlap or each not in known) for each in new)
    return Change.of(Entry(Type.SAID, {"messages": new, "heard_person": heard}))


def _overlap(known: list[Message], sent: list[Message]) -> int:
    """Return how many messages at the end of those on record are the first of those sent."""
    lengths = range(min(len(known), len(sent)), 0, -1)
    return next((n for n in lengths if known[-n] == sent[0] and known[-n:] == sent[:n]), 0)


def _start(actor: Actor, action: ActionIn, traceparent: str, earlier: Run | None) -> Run:
    agent = _published(action.agent)
    labels = action.labels or (earlier.labels if earlier else {})
    starting.check(starting.RunRequest(agent.name, None, action.context, labels), agent)
    run = starting.new_run(actor, agent.name, labels, traceparent)
    run.outside = True
    request = next((each["content"] for each in reversed(_plain(action.messages)) if each["role"] == "user"), None)
    data: events.Created = {"input": request, "context": action.context or {}, "labels": labels, "budget": {}}
    if earlier:
        with locked(earlier.conversation) as first:
            if first.run.erased_at:
                raise IntegrityError  # It has just been erased, so the thread starts afresh.
        run.continues, run.conversation = earlier, earlier.conversation
        data["context"] = action.context or Journal(earlier).created().data["context"]
        data["flags"] = [Flag.TAINTED] if Flag.TAINTED in earlier.flag_list else []
    journal = Journal.create(run)
    journal.append(starting.created_by(actor, data) + Waiting(Wait.OUTSIDE, clock.after(60)).entry)
    return journal.run


def _plain(messages: list[MessageIn] | None) -> list[Message]:
    roles = [each.role.strip().lower() for each in messages or []]
    return [
        {"role": _ROLES.get(role, role), "content": _text(each.content)}
        for role, each in zip(roles, messages or [], strict=True)
    ]


def _text(content: Any) -> str:
    """Return a message's content as text. Providers also give it as a list of parts."""
    if isinstance(content, list):
        return "\n".join(_text(part.get("text", part) if isinstance(part, dict) else part) for part in content)
    return "" if content is None else codec.as_text(content)
