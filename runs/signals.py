"""Stores signals, and says which of them a waiting run hears.

Sending and waiting cannot miss each other. A sender holds its key's lock while it stores the signal and marks the
listeners. A run commits its `Listener` first, and then looks for signals under the same lock. So either the run sees
the signal, or the sender sees the listener. The mark stays until the run has been made due, whoever dies meanwhile.

Nobody waits for a run's row while holding a key's lock, or the other way round, so these cannot deadlock.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import connection, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Concat
from django.db.models.lookups import Contains, Exact

from people.keys import keyring, unwrap, wrap
from people.models import Group, User
from people.roles import Actor, Role
from runs import broker, clock, faults, ids
from runs.conversations import line_to
from runs.journal import Journal, Type, events
from runs.journal.records import ListeningRecord
from runs.journal.values import IgnoredSignal
from runs.models import Hearing, Hold, Listener, Run, Signal
from runs.states import State, Wait
from runs.teams import RunTeams
from sayso import codec
from sayso.builtin_tools import SIGNAL_KEPT_SECONDS
from sayso.crypto import Cipher

IGNORED_SHOWN = 5
_WOKEN_BY_SENDER = 20
_WOKEN_BY_SWEEPER = 500


def digest_of(agent: str, key: str) -> str:
    return keyring().keyed_hash("signal", agent, key)


def barred(groups: Iterable[str]) -> str:
    """Return the names of groups as a `groups` column stores them. No name has a bar in it."""
    return "".join(f"|{name}|" for name in sorted(groups))


def _in_any(groups: Iterable[str]) -> Q:
    return Q(Q(pk__in=[]), *(Q(groups__contains=barred([name])) for name in groups), _connector=Q.OR)


@contextmanager
def _key_locked(digest: str, *, shared: bool) -> Iterator[None]:
    """Open a transaction that holds a key's lock. On SQLite every transaction holds the one write lock anyway."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute(f"SELECT pg_advisory_xact_lock{'_shared' * shared}(%s)", [int(digest[:15], 16)])
        yield


# Sending.


def store(actor: Actor, agent: str, key: str, data: Any, idempotency_key: str = "", request: str = "") -> Signal:
    """Store a signal and wake the runs that hear it. Raises `IntegrityError` if the idempotency key is taken."""
    signal = Signal(
        id=ids.new_id(),
        agent=agent,
        digest=digest_of(agent, key),
        sender_id=actor.user_id,
        as_operator=actor.has(Role.OPERATOR) and actor.acts_on(agent),
        groups=barred(actor.groups),
        idempotency_key=idempotency_key,
        request=request,
    )
    hears = Q() if signal.as_operator else Q(requester_id=actor.user_id) | _in_any(actor.groups)
    clear, own_key = codec.encode({"data": data, "by": actor.name, "via": actor.via}), os.urandom(32)
    with _key_locked(signal.digest, shared=False):
        signal.sent_at = clock.now()  # Under the lock, so that no run times out while an earlier signal is uncommitted.
        signal.wrapped_key = wrap(own_key, key_place(signal.id))
        signal.payload = Cipher(own_key).seal(clear, _place(signal))
        signal.save(force_insert=True)
        marked = Listener.objects.filter(hears, digest=signal.digest, until__gte=signal.sent_at).update(signalled=True)
        faults.point("before:signal")
    faults.point("after:signal")
    if marked:
        wake_listeners(_WOKEN_BY_SENDER, digest=signal.digest)
    return signal


def is_awaited_from(groups: frozenset[str], agent: str, key: str) -> bool:
    """Check whether a run of the agent now waits for this key, and names one of these groups in its `senders`."""
    waits = Listener.objects.filter(digest=digest_of(agent, key), until__gte=clock.now())
    return bool(groups) and waits.filter(_in_any(groups)).exists()


def wake_listeners(most: int = _WOKEN_BY_SWEEPER, **where: str) -> None:
    """Make due the runs for which a signal has come. It reads only marked listeners, and waits for no lock.

    A run that a worker holds may be about to park, so its mark stays. Any other looks for signals when it next goes on.
    """
    marked = Listener.objects.filter(signalled=True, **where)
    if not (run_ids := list(marked.values_list("run_id", flat=True)[: most + _WOKEN_BY_SWEEPER])):
        return
    with transaction.atomic():
        free = Run.objects.filter(id__in=run_ids, leased=False).select_for_update(no_key=True, skip_locked=True)
        runs = free.only("agent", "state", "reason")[:most]
        by_id = {run.id: run for run in runs}
        taken = dict(marked.filter(run_id__in=by_id).select_for_update(skip_locked=True).values_list("id", "run_id"))
        parked = [run for run in map(by_id.__getitem__, taken.values()) if is_waiting(run)]
        Run.objects.filter(id__in=[run.id for run in parked]).update(due_at=clock.now())
        Listener.objects.filter(id__in=taken).update(signalled=False)
        for run in parked:
            transaction.on_commit(partial(broker.wake, run.id, run.agent, True))


def is_waiting(run: Run) -> bool:
    return (run.state, run.reason) == (State.WAITING, Wait.SIGNAL)


def key_place(signal_id: str) -> str:
    return f"signal {signal_id}"


def _place(signal: Signal) -> str:
    """Return what ties a payload to the clear columns that decide who hears it, so that none can be altered."""
    columns = (signal.digest, signal.sender_id, signal.as_operator, signal.groups, signal.sent_at.isoformat())
    return f"signal {signal.id} ({keyring().mac(*columns)[:8].hex()})"


def content(signal: Signal) -> dict[str, Any]:
    """Decrypt a signal, and return its `data`, and `by` whom and `via` what it was sent."""
    cipher = Cipher(unwrap(bytes(signal.wrapped_key), key_place(signal.id)))
    return dict(codec.decode(cipher.open(bytes(signal.payload), _place(signal))))


# Hearing.


def listener_of(run: Run, terms: events.Listening) -> Listener:
    """Return the row for a wait, unsaved. The journal decides what a run hears, and the stored row only wakes it."""
    return Listener(
        run_id=run.id,
        digest=digest_of(run.agent, terms["key"]),
        requester_id=run.requester_id,
        groups=barred(terms["senders"]),
        since=terms["since"],
        until=terms["until"],
    )


def present_wait(run: Run) -> ListeningRecord | None:
    """Return the event that began the wait for a signal in which a run is parked or paused, if it is in one."""
    if not (is_waiting(run) or (run.state == State.PAUSED and Listener.objects.filter(run=run).exists())):
        return None
    of_steps = run.events.filter(step__isnull=False, seq__lte=run.head_seq).order_by("-seq").values_list("seq", "step")
    seq, step = of_steps.filter(type=Type.LISTENING).first() or (0, 0)
    latest = next(reversed(Journal(run).select(seq__gte=seq, step=step)), None)
    return latest if latest and latest.type is Type.LISTENING else None


def unknown_groups(names: Collection[str]) -> list[str]:
    """Return the names among a wait's `senders` that no group has."""
    known = set(Group.objects.filter(name__in=names).values_list("name", flat=True))
    return [name for name in names if name not in known]


def next_for(run: Run, wait: Listener) -> Signal | None:
    """Return the first signal that a wait hears and its run has not heard yet. Senders under way finish first."""
    with _key_locked(wait.digest, shared=True):
        if not _during(wait).exists():  # The usual case, and several times as quick.
            return None
        unheard = _during(wait).exclude(number__in=_heard_by(run).values("signal_id"))
        # One query for each kind of sender, so that the index passes over any number of signals from others.
        numbers = [number for heard in _senders(wait) for number in unheard.filter(heard).values_list("pk", flat=True)]
        return Signal.objects.filter(number=min(numbers), digest=wait.digest).first() if numbers else None


def ignored_by(wait: Listener, heard: Signal | None = None) -> list[IgnoredSignal]:
    """Return a few of the signals that have a wait's key, but a sender whom it does not hear."""
    if not _during(wait).exclude(number=heard.number if heard else 0).exists():
        return []
    by_operators, by_others = _senders(wait)
    found = _during(wait).exclude(by_operators).exclude(by_others).values_list("sent_at", "sender__username")
    return [{"by": by, "at": at} for at, by in sorted(found[:IGNORED_SHOWN])]


def _during(wait: Listener) -> QuerySet[Signal]:
    return Signal.objects.filter(digest=wait.digest, sent_at__range=(wait.since, wait.until))


def _senders(wait: Listener) -> tuple[Q, Q]:
    """Return the conditions for a signal from an operator, and for one from the requester or a group in `senders`.

    The sender must have had that standing when they sent it, and must have it still. In a team's run, an
    operator or the requester has it only as a member or an admin.
    """
    active, groups = User.objects.filter(is_active=True), [name for name in wait.groups.split("|") if name]
    operators = active.filter(Q(roles__icontains=Role.OPERATOR.value) | Q(roles__icontains=Role.ADMIN.value))
    members = list(active.filter(groups__name__in=groups).values_list("pk", flat=True)) if groups else []
    requester = [wait.requester_id] if wait.requester_id else []
    if (teams := RunTeams()).exist and (team := teams.of(Run.objects.get(id=wait.run_id))):
        inside = Q(groups__name=team) | Q(roles__icontains=Role.ADMIN.value)
        operators = operators.filter(inside)
        requester = list(active.filter(inside, pk__in=requester).values_list("pk", flat=True))
    return (
        Q(as_operator__in=[True]) & (Q(sender=None) | Q(Exists(operators.filter(pk=OuterRef("sender_id"))))),
        Q(as_operator__in=[True, False], sender__in=[*requester, *members], sender__is_active=True)
        & (Q(sender__in=requester) | _in_any(groups)),
    )


def _heard_by(run: Run) -> QuerySet[Hearing]:
    """Return what a run has heard, and what the earlier turns of its conversation and their children have."""
    root = Run.objects.get(id=run.root_id) if run.parent_id else run
    earlier = list(line_to(root.continues_id).values_list("id", flat=True)) if root.continues_id else []
    return Hearing.objects.filter(Q(run=run) | Q(turn__in=earlier))


def pass_to_fork(original: Run, fork: Run, step: int) -> None:
    """Keep a fork from hearing again what its original had heard before `step`."""
    heard = set(_heard_by(original).exclude(run=original, step__gte=step).values_list("signal_id", flat=True))
    Hearing.objects.bulk_create(Hearing(signal_id=number, run=fork, turn=fork.id, step=0) for number in heard)


# Erasing and dropping.

_OVER = (State.COMPLETED, State.CANCELLED)


def _still_awaited() -> Exists:
    """Return the condition that a waiting run is yet to hear a signal, which a paused one may be for long."""
    has_heard = Hearing.objects.filter(signal=OuterRef(OuterRef("pk")), run=OuterRef("run"))
    sent_at = OuterRef("sent_at")
    waits = Listener.objects.filter(digest=OuterRef("digest"), since__lte=sent_at, until__gte=sent_at)
    name = Concat(Value("|"), "name", Value("|"))
    shared = Group.objects.filter(Contains(OuterRef("groups"), name), Contains(OuterRef(OuterRef("groups")), name))
    hears = Q(Exact(OuterRef("as_operator"), Value(True))) | Q(requester=OuterRef("sender")) | Q(Exists(shared))
    return Exists(waits.filter(hears, ~Exists(has_heard), run__ended_at=None))


def erase_heard(conversations: Collection[str]) -> None:
    """Destroy the signals that these conversations heard, unless another run is waiting to hear one.

    The row stays for the rest of its seven days, so that a repeat of its request does not bring the data back.
    """
    Listener.objects.filter(run__conversation__in=conversations).delete()
    theirs = Hearing.objects.filter(run__conversation__in=conversations)
    heard = Signal.objects.filter(~_still_awaited(), number__in=theirs.values("signal_id"))
    heard.update(digest="", request="", groups="", wrapped_key=b"", payload=b"")
    theirs.delete()


def expired() -> QuerySet[Signal]:
    """Return the signals that nobody has heard in seven days, and that no stopped run may yet hear."""
    old = Signal.objects.filter(sent_at__lt=clock.now() - timedelta(seconds=SIGNAL_KEPT_SECONDS))
    is_heard = Exists(Hearing.objects.filter(signal=OuterRef("pk")))
    # A hold stops a run before its wait begins, and so before it has a listener.
    held = Run.objects.filter(reason=Wait.HOLD.value, awaits__in=Hold.objects.values("name"), awaits__gt="")
    return old.filter(Q(digest="") | (~is_heard & ~_still_awaited() & ~Q(agent__in=held.values("agent"))))


def abandoned_listeners() -> QuerySet[Listener]:
    """Return the listeners of runs that were cancelled while they waited."""
    return Listener.objects.filter(until__lt=clock.now(), run__state__in=_OVER)
