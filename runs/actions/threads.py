"""Finds or starts the run that stands for an outside agent's thread, and keeps its history between requests."""

from contextlib import suppress
from dataclasses import dataclass, field

from django.db import IntegrityError, transaction

from people import teams
from people.admin_chain import admin_change
from people.roles import Actor
from runs import clock, starting
from runs.actions.messages import messages_in
from runs.actions.schemas import ActionIn
from runs.engine.writer import Waiting, Writer
from runs.gate import Backends
from runs.history_cache import histories
from runs.journal import Journal, events, locked
from runs.models import PublishedAgent, Run, Thread
from runs.sent_messages import SentMessages
from runs.states import Flag, State, Wait
from runs.steps import Step
from sayso.exceptions import Forbidden


@dataclass
class _Progress:
    """How far requests have worked through a history."""

    settled: int = 0
    """So many steps from the start are known to have ended. A thread never takes such a step up again."""
    sent: SentMessages = field(default_factory=SentMessages)

    def put_away(self) -> int:
        return self.sent.size


class ThreadWriter(Writer):
    """The writer of a request that has locked a thread's row. It has the history to itself until `keep_history`."""

    def __init__(self, journal: Journal, backends: Backends) -> None:
        super().__init__(journal, histories.take(journal), backends)
        self._progress = self.history.derive(_Progress, _Progress)

    @property
    def open_steps(self) -> list[Step]:
        steps, progress = self.history.steps, self._progress
        while progress.settled < len(steps) and steps[progress.settled].settled:
            progress.settled += 1
        return [step for step in steps[progress.settled :] if not step.settled]

    @property
    def sent(self) -> SentMessages:
        return self._progress.sent.catch_up(self.history.said)

    def keep_history(self) -> None:
        """Keep the history for the thread's next request. Call it only once the transaction has committed."""
        histories.keep(self.run, self.history)


STEPS = 10_000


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


def _start(actor: Actor, action: ActionIn, traceparent: str, earlier: Run | None) -> Run:
    agent = _published(action.agent)
    labels = action.labels or (earlier.labels if earlier else {})
    starting.check(starting.RunRequest(agent.name, None, action.context, labels), agent)
    run = starting.new_run(actor, agent.name, labels, traceparent)
    run.outside = True
    sent = messages_in(action, SentMessages())
    request = next((each.content for each in reversed(sent) if each.role == "user"), None)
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
