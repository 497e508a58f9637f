"""The users and the worker of a sandbox. It has one requester, and as many approvers as its policies need."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Min, QuerySet

from approvals import delays
from approvals.answering import edits
from approvals.answering.deciding import Answer, decide, refusal_for
from approvals.answering.signing import PasskeyAnswer, Request
from approvals.gate import BACKENDS, actor_named
from approvals.models import Approval, Choice, DelayedCall
from approvals.policies import store
from approvals.policies.rules import Rule
from approvals.selectors.details import approval_details
from approvals.sweeper import sweep_approvals
from evaluation.sandbox import passkey
from people import accounts
from people.admin_chain import admin_change, authority
from people.models import User
from people.roles import COMMAND_LINE, Actor, Role, group_name
from runs import clock, faults, signals, sweeper
from runs.control import signalling
from runs.driver import drive
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from runs.gate import Backends
from runs.journal import Journal
from runs.journal.records import ListeningRecord
from runs.models import Run
from runs.states import Wait

REQUESTER = "requester"
APPROVER = "approver"
_ROLES = (Role.APPROVER, Role.OPERATOR)


def create_users() -> Actor:
    """Create the first approver and the requester, and return the requester."""
    accounts.add_user(COMMAND_LINE, APPROVER, roles=_ROLES)
    return accounts.add_user(COMMAND_LINE, REQUESTER, roles=[Role.REQUESTER]).as_actor()


@transaction.atomic
def set_policies(rules: Sequence[Rule]) -> None:
    """Put policies in force, creating whichever groups they name."""
    groups = {name for rule in rules for name in (*rule.approvers, *(g for step in rule.escalate for g in step.to))}
    with admin_change(COMMAND_LINE) as record:
        accounts.get_or_create_groups(record, sorted(groups))
    store.save(COMMAND_LINE, rules)


def answer(approval: Approval, given: Answer) -> None:
    """Answer a pending approval as people who may, as many of them as it takes."""
    while approval.pending:
        decider = _decider(approval)
        approval = decide(decider, approval.id, replace(given, warnings=[], passkey=_signed(decider, approval, given)))


def _signed(decider: Actor, approval: Approval, given: Answer) -> PasskeyAnswer | None:
    """Return the decider's signature of an approval or an edit, if the policy wants one."""
    if given.decision not in (Choice.APPROVE, Choice.EDIT):
        return None
    opened = Journal(approval.run).opened(approval.seq)
    if "confirm" not in opened.data.get("terms", {}):
        return None
    args = None if given.args is None else edits.validated(approval.run, opened, given.args)
    return passkey.sign(Request(decider, approval_details([approval])[0], opened, args, given.preview))


def operator() -> Actor:
    """Return an operator who decides no approval, and so bars nobody by having asked for one."""
    return _person("operator", [])


def delayed_calls() -> list[delays.DelayDetail]:
    """Return the calls that can be stopped just now."""
    if not DelayedCall.objects.exists():
        return []
    return delays.delay_details(person := _person(APPROVER, []), delays.delayed_calls(person))


def stop(call: DelayedCall, reason: str) -> None:
    """Stop a delayed call, as an operator."""
    delays.stop(_person(APPROVER, []), call.run_id, call.step, reason)


def _decider(approval: Approval) -> Actor:
    names = (APPROVER if number == 1 else f"{APPROVER}-{number}" for number in count(1))
    actors = (_person(name, approval.group_list) for name in names)
    return next(actor for actor in actors if not refusal_for(actor, approval))


def _person(name: str, groups: list[str]) -> Actor:
    known = actor_named(authority(), name)
    if known.user_id or User.objects.filter(username=name).exists():
        return known
    return accounts.add_user(COMMAND_LINE, name, roles=_ROLES, groups=groups).as_actor()


def send_signal(agent: str, key: object, data: Any, group: str | None) -> None:
    """Send a signal as the requester, or as someone whose only standing is to be in `group`."""
    name = f"sender-{group_name(group).encode().hex()[:128]}" if group else REQUESTER
    user = User.objects.filter(username=name).first()
    user = user or accounts.add_user(COMMAND_LINE, name, roles=[Role.REQUESTER], groups=[group or ""])
    signalling.send(user.as_actor(), agent, key, data)


def signal_waits() -> list[tuple[Run, ListeningRecord]]:
    """Return the runs that are parked for a signal, each with the event that began its wait."""
    runs = Run.objects.filter(reason=Wait.SIGNAL.value).order_by("id")
    return [(run, began) for run in runs if (began := signals.present_wait(run))]


MAX_WAITS = 10_000
"""A run that sleeps in a loop would otherwise be played for ever."""


class Crash(BaseException):
    """Raise it at a fault point for the worker's death there: it lets go of nothing and records nothing more."""


class Driver:
    """A worker with no broker and no threads. It does what is due when told to, and its clock can be moved."""

    def __init__(self, catalog: Catalog, backends: Backends = BACKENDS) -> None:
        catalog.teams = {}  # A sandbox's people are made up, and stand in for the members of every team.
        self.worker = LocalWorker(catalog, backends, is_alone=True)
        self.crashes = 0

    def work(self, at_point: Callable[[str], None] | None = None) -> None:
        """Do all that is due. If `at_point` raises `Crash`, a new worker takes over when the lease has run out."""
        while run_ids := self._due():
            try:
                with _watching(at_point):
                    for run_id in run_ids:
                        drive(self.worker, run_id)
            except Crash:
                self.crashes += 1
                self.worker.folders.close()
                lost, self.worker = self.worker, LocalWorker(self.worker.catalog, self.worker.backends, is_alone=True)
                self.await_takeover(lost)

    def await_takeover(self, lost: LocalWorker) -> None:
        """Let time pass until a lost worker's runs are due."""
        self.wait(settings.SAYSO_LEASE_SECONDS + 1)

    def wait(self, seconds: float) -> None:
        """Move the clock, and fire the approvals' deadlines that it passes."""
        move_clock(seconds)
        self.worker.beat()
        sweep_approvals()

    def wait_until(self, moment: datetime) -> None:
        self.wait(max(0, (moment - clock.now()).total_seconds()))

    def next_timer(self) -> datetime | None:
        """Return when a sleep, a backoff, a cooldown or a wait for a signal next ends."""
        moment: datetime | None = self._runs().aggregate(first=Min("due_at"))["first"]
        return moment

    def _due(self) -> list[str]:
        rows = list(self._runs().values_list("id", "due_at", "awaits", "reason"))
        if any(awaits or reason == Wait.SIGNAL for *_, awaits, reason in rows):
            sweeper.unblock()
            rows = list(self._runs().values_list("id", "due_at", "awaits", "reason"))
        now = clock.now()
        return sorted(run_id for run_id, due_at, *_ in rows if due_at and due_at <= now)

    def _runs(self) -> QuerySet[Run]:
        return Run.objects.filter(agent__in=self.worker.catalog.agents)


def move_clock(seconds: float) -> None:
    clock.shift += timedelta(seconds=seconds)


@contextmanager
def _watching(at_point: Callable[[str], None] | None) -> Iterator[None]:
    def hook(name: str) -> None:
        try:
            assert at_point
            at_point(name)
        except Crash:
            faults.hook = _dead
            raise

    before, faults.hook = faults.hook, hook if at_point else faults.hook
    try:
        yield
    finally:
        faults.hook = before


def _dead(name: str) -> None:
    raise Crash
