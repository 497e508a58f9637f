"""Forking: a new run that has the steps of another up to some point, and does the rest afresh.

A fork copies what it inherits, so that retention can erase either run without the other. It inherits no approval.
"""

import os
from dataclasses import dataclass, replace
from typing import Any

from django.db import IntegrityError, transaction

from people.roles import Actor, Role
from runs import faults, signals, starting
from runs.conversations import earlier_runs
from runs.engine.writer import for_step
from runs.history import History
from runs.journal import Change, Entry, Erased, Journal, Record, Type, events, locked, read_records
from runs.journal.values import Fork
from runs.llm import transcript
from runs.models import Event, PublishedAgent, Run
from runs.selectors.access import find_to_act
from runs.states import Flag, StepKind, StepState
from runs.workspaces import sharing
from sayso.exceptions import Conflict, Forbidden, Invalid
from sayso.schemas import fields_not_json

MAX_INSTRUCTIONS = 200_000
_PER_APPEND = 500
_OF_THE_RUN = (Type.RESUMED, Type.FAILED)
KEEP: Any = object()
"""What the original had. None cannot say that, since it is an input and a result like any other."""


@dataclass(frozen=True)
class ForkOptions:
    """Where a fork starts afresh, and what it changes."""

    step: int
    """The first step to do afresh."""
    input: Any = KEEP
    instructions: str | None = None
    model: str | None = None
    result: Any = KEEP
    """Stands in for the call at `step`, which then does not run."""

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not KEEP}


def fork(actor: Actor, run_id: str, how: ForkOptions, *, idempotency_key: str = "") -> Run:
    """Create a fork of a run and return it. The same idempotency key gives the same fork."""
    actor.require(Role.OPERATOR, "fork a run")
    original = find_to_act(actor, run_id, "fork this run")
    if (closed := actor.closed_agents) and any(turn.agent in closed for turn in earlier_runs(original)):
        raise Forbidden("A fork would copy earlier turns that now belong to another team. Ask an admin.")
    if original.undoes_id:
        raise Conflict(
            f"An undo cannot be forked. To undo other writes, start another undo of run {original.undoes_id}."
        )
    agent = starting.find_agent(actor, original.agent)
    with locked(original.id) as journal:
        original, records = journal.run, journal.read()
        history = History(records)
        _require_settled(original, history)
    _validate(how, agent, history)
    run = starting.new_run(actor, original.agent, original.labels)
    run.requester_id, run.scheduled, run.forked_from = original.requester_id, original.scheduled, original
    inherited = [*secrets_of(original), *_copied_events(records, how.step), *_supplied(actor, history, how)]
    data = _created_data(actor, original, records, history, how)
    faults.point("fork:read")
    starting.set_idempotency_key(run, data, actor, idempotency_key, {"original": original.id, **how.given})
    if idempotency_key and starting.started_with_key(actor, idempotency_key):  # Before any file is copied.
        return starting.first_with_key(run, data)
    inherited = sharing.pass_to_fork(original, run, key := os.urandom(32), inherited)
    try:
        with transaction.atomic():
            journal = Journal.create(run, key)
            journal.append(Entry(Type.CREATED, data, actor=history.created.actor))
            for start in range(0, len(inherited), _PER_APPEND):
                journal.append(Change(tuple(inherited[start : start + _PER_APPEND])))
            signals.pass_to_fork(original, run, how.step)
            with locked(original.id) as source:  # Either an erasure sees this fork, or the fork sees the erasure.
                if source.run.erased_at:
                    raise Erased(source.run)
    except IntegrityError:
        return starting.first_with_key(run, data)
    return journal.run


def last_step_to_fork(history: History) -> int:
    """Return the last step that a fork can start from.

    Every step before it has ended, and none of them is the model's final answer.
    """
    for step in history.steps:
        is_model = step.kind is StepKind.MODEL
        if step.ending is None or (is_model and (step.state is not StepState.DONE or "output" in step.outcome)):
            return step.number
    return len(history.steps) + 1


def _require_settled(run: Run, history: History) -> None:
    """Raise `Conflict` if a write of the run or of a descendant has an unknown outcome."""
    intents = Event.objects.filter(run__in=run.descendants.exclude(state="completed"), type=Type.INTENDED)
    below = Run.objects.filter(id__in=intents.values("run"))
    for each, its in [(run, history), *((child, History.of(child)) for child in below)]:
        for step in its.steps:
            if step.doubts:
                where = f"step {step.number}" + ("" if each is run else f" of its child {each.id}")
                raise Conflict(f"This run cannot be forked while it is not known whether {where} happened.")


def _validate(how: ForkOptions, agent: PublishedAgent, history: History) -> None:
    is_model = agent.kind == "model"
    last = last_step_to_fork(history)
    problems = fields_not_json(how.given)
    if not 1 <= how.step <= last:
        problems["step"] = f"must be from 1 to {last}, so that every step before it has ended"
    elif how.input is not KEEP and not is_model and how.step > 1:
        problems["step"] = "must be 1 for a workflow with another input, since its steps follow from that"
    elif how.result is not KEEP and not ((step := history.step(how.step)) and step.kind is StepKind.TOOL):
        problems["result"] = f"stands in for a tool call, and step {how.step} is none"
    elif how.result is not KEEP and how.step in history.superseded:
        problems["result"] = (
            f"cannot stand in for step {how.step}, which was replaced, or was taken only while the run was failing"
        )
    elif how.result is not KEEP and how.input is not KEEP and not is_model:
        problems["result"] = "cannot go with another input, with which a workflow may make other calls"
    for name, text, longest in (("instructions", how.instructions, MAX_INSTRUCTIONS), ("model", how.model, 200)):
        if text is not None and not is_model:
            problems[name] = "is for a model agent, and this one is a workflow"
        elif text is not None and len(text) > longest:
            problems[name] = f"may be at most {longest:,} characters long"
    if how.model is not None and not (how.model.strip() and how.model.strip().isprintable()):
        problems["model"] = "is empty or not one line of text; give a name like openai:gpt-4.1"
    if problems:
        raise Invalid.at(problems)
    if how.input is not KEEP:
        starting.check(starting.RunRequest(agent.name, how.input), agent)


def _created_data(
    actor: Actor, original: Run, records: list[Record], history: History, how: ForkOptions
) -> events.Created:
    """Return the data of the fork's first event."""
    created = history.created.data
    about: Fork = {"began": history.started.at, **history.fork, "step": how.step, "by": actor.name}
    if how.instructions is not None:
        about["instructions"] = how.instructions
    if how.model is not None:
        about["model"] = how.model.strip()
    forkers = list(created.get("forkers", []))
    if actor.user_id and actor.name not in forkers:
        forkers.append(actor.name)
    return {
        "context": created["context"],
        "labels": created["labels"],
        "budget": created["budget"],
        "input": history.input if how.input is KEEP else how.input,
        **({"files": created["files"]} if "files" in created else {}),  # type: ignore[typeddict-item]
        "via": actor.via,
        "flags": [Flag.TAINTED] if _began_tainted(original, records) else [],
        "fork": about,
        "forkers": forkers,
        "originals": [*history.originals, original.conversation],
        "earlier": [transcript.stored(each) for each in transcript.earlier_messages(original, history)],
    }


def _began_tainted(original: Run, records: list[Record]) -> bool:
    """Return whether the original had read untrusted text before its first step, as a fork then has too."""
    flags = [each.data.get("flags", []) for each in records if each.type in (Type.CREATED, Type.INHERITED)]
    flags += [run.flag_list for run in earlier_runs(original)]
    return any(Flag.TAINTED in each for each in flags)


def secrets_of(original: Run) -> list[Entry]:
    """Return an event with all the secrets of the original's conversation, since what is copied may quote any."""
    rows = Event.objects.filter(type=Type.MASKED, run__conversation=original.conversation).select_related("run")
    found = read_records((event.run, event.seq) for event in rows.defer("payload")).values()
    secrets = [record.data for record in found if record.type is Type.MASKED]
    merged: events.Masked = {
        "names": sorted({name for each in secrets for name in each["names"]}),
        "values": sorted({value for each in secrets for value in each["values"]}),
    }
    return [Entry(Type.MASKED, merged)] if found else []


def _copied_events(records: list[Record], step: int) -> list[Entry]:
    """Return the earlier steps' events, and what operators said and granted up to the first that is done afresh."""
    until = next(
        (record.seq for record in records if (record.step or 0) >= step and record.type not in _OF_THE_RUN), None
    )
    copies: list[Entry] = []
    for record in records:
        is_earlier = record.step is not None and record.step < step
        if record.type is Type.RESUMED and (is_earlier or until is None or record.seq < until):
            copies.append(record if is_earlier else replace(record, step=None))
        elif record.type is Type.WORKSPACE_SET:
            # The first gives the fork its files. A later one takes back steps, which the fork must have copied.
            if all(number < step for number in record.data.get("rewound", [])):
                copies.append(record)
        elif record.type is Type.UNDO_NOTED or (is_earlier and record.type not in _OF_THE_RUN):
            copies.append(replace(record, input_tokens=None, output_tokens=None, cost_micros=None))
    return copies


def _supplied(actor: Actor, history: History, how: ForkOptions) -> list[Entry]:
    """Return the event for a result that the operator gave in place of a call, if they gave one."""
    if how.result is KEEP:
        return []
    was = history.steps[how.step - 1]
    step = replace(was, tool=was.asked_tool, recorded=was.proposed_in != was.number)
    return [
        replace(for_step(step, Entry(Type.SUCCEEDED, {"result": how.result, "source": "operator"})), actor=actor.name)
    ]
