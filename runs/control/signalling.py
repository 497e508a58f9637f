"""Sending a signal, from the API, the command line or a run's page."""

from typing import Any

from django.db import IntegrityError

from people.keys import keyring
from people.roles import Actor, Role
from runs import clock, signals, starting
from runs.models import Signal
from runs.selectors.access import find_to_act
from sayso import sizes
from sayso.builtin_tools import signal_key
from sayso.exceptions import Conflict, Invalid, InvalidValue
from sayso.schemas import fields_not_json

MAX_DATA_BYTES = 256 * 2**10


def send(actor: Actor, agent: str, key: object, data: Any = None, *, idempotency_key: str = "") -> Signal:
    """Store a signal for the runs of an agent, whether or not one waits yet, and return it.

    The same idempotency key from the same sender gives the first signal again, or `Conflict` if that was another.
    """
    if not actor.has(Role.OPERATOR, Role.APPROVER):
        actor.require(Role.REQUESTER, "send a signal")
    agent = agent.strip()
    if not _is_invited(actor, agent, key, idempotency_key):
        starting.find_agent(actor, agent, "send it a signal")
    try:
        key = signal_key(key)
    except InvalidValue as invalid:
        raise Invalid.at(invalid.problems) from None
    if sizes.exceeds(data, MAX_DATA_BYTES):
        raise Invalid.at({"data": f"may be at most {MAX_DATA_BYTES >> 10} KB as JSON; send a reference to the rest"})
    if problems := fields_not_json({"data": data}):
        raise Invalid.at(problems)
    if not idempotency_key:
        return signals.store(actor, agent, key, data)
    once = _stored_key(actor, idempotency_key)
    request = keyring().keyed_hash(agent, key, data)
    try:
        return signals.store(actor, agent, key, data, once, request)
    except IntegrityError:
        first = Signal.objects.get(idempotency_key=once, idempotency_key__gt="")
    if first.request not in (request, ""):  # An erased signal no longer says what it was.
        raise Conflict(f"This Idempotency-Key was used for a different request, signal {first.id}.")
    return first


def _is_invited(actor: Actor, agent: str, key: object, idempotency_key: str) -> bool:
    """Check whether someone outside an agent's team may send this: a run waits for it from a group of theirs."""
    if actor.acts_on(agent) or not actor.token_reaches(agent):
        return False
    once = _stored_key(actor, idempotency_key)
    if idempotency_key and Signal.objects.filter(agent=agent, idempotency_key=once, idempotency_key__gt="").exists():
        return True  # It is a repeat, and the wait may be over because of the first.
    try:
        return signals.is_awaited_from(actor.groups, agent, signal_key(key))
    except InvalidValue:
        return False


def _stored_key(actor: Actor, idempotency_key: str) -> str:
    return keyring().keyed_hash("signal idempotency", actor.name, idempotency_key)


def send_awaited(actor: Actor, run_id: str, seq: int, data: Any) -> Signal:
    """Send the signal that a run began to wait for at the event `seq`, unless that wait is over or has its signal."""
    actor.require(Role.OPERATOR, "send a signal from a run's page")
    run = find_to_act(actor, run_id, "signal this run")
    if (began := signals.present_wait(run)) is None or began.seq != seq or began.data["until"] <= clock.now():
        raise Conflict("Nothing was sent, because the run no longer waits for that signal.")
    if signals.next_for(run, signals.listener_of(run, began.data)):
        raise Conflict("Nothing was sent, because that signal has come already. The run hears it when it goes on.")
    return send(actor, run.agent, began.data["key"], data, idempotency_key=f"page {run.id} {seq}")
