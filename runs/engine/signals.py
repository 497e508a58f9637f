"""The step that waits for a signal: it records the wait, and then copies a signal into the journal or times out."""

from datetime import timedelta

from django.db.models import Min

from people.keys import keyring
from runs import clock, faults, signals
from runs.engine.writer import MustWait, Waiting, Writer, for_step
from runs.journal import Change, Entry, Record, Type, events
from runs.models import Hearing, Listener, Run, Signal
from runs.states import Wait
from runs.steps import Step
from sayso.builtin_tools import SignalWait, signal_key
from sayso.exceptions import InvalidValue


def begin(writer: Writer, step: Step, tool: SignalWait) -> Change:
    """Return the change that begins a wait. Its event has all the terms, since the agent's code may change."""
    try:
        run, key = writer.run, signal_key(step.args["key"])
    except InvalidValue as invalid:
        return Change.of(for_step(step, Entry(Type.CALL_FAILED, {"error": str(invalid), "invalid": True}), tool))
    first_runs = Run.objects.filter(id__in=[run.conversation, *writer.history.originals])
    began = first_runs.aggregate(at=Min("created_at"))["at"]
    terms: events.Listening = {
        "key": key,
        "since": began - timedelta(seconds=tool.since),
        "until": clock.after(tool.patience),
        "senders": list(tool.senders),
    }

    def listen(records: list[Record]) -> None:
        Listener.objects.filter(run=run).delete()
        signals.listener_of(run, terms).save()

    change = Change.writing(listen) + for_step(step, Entry(Type.LISTENING, terms), tool, step.args)
    # A group may yet be made, as by a member's first single sign-on, so the wait goes on. Its owner is told once a day.
    if unknown := signals.unknown_groups(tool.senders):
        change += writer.notifier.tell_owner(
            run, "signal.no_group", keyring().keyed_hash(run.agent, unknown, f"{clock.now():%F}")
        )
    return change


def hear(writer: Writer, step: Step, terms: events.Listening) -> None:
    """Settle a waiting step with the next signal or with its timeout, or else raise `MustWait`."""
    run, wait = writer.run, signals.listener_of(writer.run, terms)
    is_over = clock.now() >= wait.until  # Read before the look, or a signal could come between the two.
    signal = signals.next_for(run, wait)
    faults.point("signal:looked")
    if signal is None and not is_over:
        raise MustWait(Waiting(Wait.SIGNAL, wait.until))
    ignored = signals.ignored_by(wait, signal)
    if signal:
        heard = _heard(run, signal)
        sender = heard["signal"]["by"] if signal.sender_id else ""
        ending = Entry(Type.SUCCEEDED, {**heard, "ignored": ignored}, actor=sender)
    else:
        error = f"No signal with the key {terms['key']!r} came by {wait.until:%Y-%m-%d %H:%M:%S} UTC."
        ending = Entry(Type.CALL_FAILED, {"error": error, "timed_out": True, "ignored": ignored})

    def stop_listening(records: list[Record]) -> None:
        Listener.objects.filter(run=run).delete()
        if signal:
            Hearing.objects.create(signal=signal, run=run, turn=run.root_id, step=step.number)

    writer.commit(Change.writing(stop_listening) + for_step(step, ending))


def _heard(run: Run, signal: Signal) -> events.Succeeded:
    content = signals.content(signal)
    heard: events.Succeeded = {
        "result": content["data"],
        "source": "signal",
        "signal": {"id": signal.id, "by": content["by"], "via": content["via"], "at": signal.sent_at},
    }
    # The requester and operators can already tell the run what they like. Anyone else's data is an outsider's text.
    if content["data"] is not None and not signal.as_operator and signal.sender_id != run.requester_id:
        heard["untrusted"] = True
    return heard
