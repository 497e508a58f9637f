"""Starting a run."""

import dataclasses
import re
from dataclasses import dataclass, field
from typing import Any

from django.db import IntegrityError, transaction

from people.keys import keyring
from people.refusals import Conflict, Forbidden, Invalid, NotFound
from people.roles import Actor, Role
from runs.access import find_run
from runs.ids import new_id
from runs.journal import Entry, Erased, Journal, Type
from runs.models import PublishedAgent, Run
from sayso import Budget
from sayso.errors import DefinitionError, suggest
from sayso.options import NAME
from sayso.schemas import Schema, not_json

MAX_LABELS = 32
LABEL_KEY = re.compile(r"[A-Za-z_][\w./-]{0,63}", re.ASCII)
LABEL_VALUE = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{0,256}")


@dataclass(frozen=True)
class Request:
    agent: str
    input: Any
    context: dict[str, Any] | None = None
    labels: dict[str, str] = field(default_factory=dict)
    budget: dict[str, Any] = field(default_factory=dict)
    continues: str | None = None


def start(actor: Actor, request: Request, *, idempotency_key: str = "") -> Run:
    """Once this returns, the run is stored and will be taken up whatever becomes of the message that announces it."""
    actor.require(Role.REQUESTER, "start a run")
    agent = _find_agent(actor, request.agent.strip())
    _check(request, agent)
    run = Run(id=new_id(), agent=agent.name, requester_id=actor.user_id, labels=request.labels)
    run.conversation, context = run.id, request.context or {}
    if request.continues is not None:
        run.continues, context = _continued(actor, request.continues.strip(), request.context)
        run.conversation = run.continues.conversation
    data = {"input": request.input, "context": context, "labels": request.labels, "budget": request.budget}
    if idempotency_key:
        run.idempotency_key = keyring().keyed_hash("idempotency", actor.name, idempotency_key)
        data["request"] = keyring().keyed_hash(vars(request))
    try:
        with transaction.atomic():
            # Under its lock, so that a conversation is either erased or continued.
            if run.continues and (earlier := _locked(run.continues)).erased_at:
                raise Erased(earlier)
            journal = Journal.create(run)
            journal.append(Entry(Type.CREATED, {**data, "via": actor.via}, actor=actor.name if actor.user_id else ""))
    except IntegrityError:
        first = Run.objects.get(idempotency_key=run.idempotency_key, idempotency_key__gt="")
        if Journal(first).select(seq=1)[0].data["request"] != data["request"]:
            raise Conflict(f"This Idempotency-Key was used for a different request, run {first.id}.") from None
        return first
    return journal.run


def _locked(run: Run) -> Run:
    return Run.objects.select_for_update(no_key=True).get(id=run.id)


def check_budget(limits: dict[str, Any]) -> None:
    known = [each.name for each in dataclasses.fields(Budget)]
    for name in limits.keys() - known:
        raise Invalid(f"A budget has no {name[:64]!r}. {suggest(name, known)}")
    try:
        Budget(**limits)
    except DefinitionError as error:
        raise Invalid(str(error)) from None


def _find_agent(actor: Actor, name: str) -> PublishedAgent:
    if not actor.reaches(name):
        raise Forbidden(f"This token is limited to the agents {', '.join(sorted(actor.agents or []))}.")
    if NAME.fullmatch(name) and (agent := PublishedAgent.objects.filter(name=name).first()):
        return agent
    known = [each for each in PublishedAgent.objects.values_list("name", flat=True) if actor.reaches(each)]
    hint = suggest(name, known) if known else "No worker has reported one yet: start one with `sayso serve AGENTS`."
    raise Invalid(f"There is no agent {name[:80]!r}. {hint}", {"agent": "unknown"})


def _check(request: Request, agent: PublishedAgent) -> None:
    problems = dict(not_json({"input": request.input, "context": request.context}))
    if not problems and agent.input_schema:
        found = Schema(agent.input_schema).problems(request.input)
        problems = {f"input.{place}".rstrip("."): text for place, text in found.items()}
    if agent.kind == "model" and (request.input is None or not str(request.input).strip()):
        problems["input"] = "is empty, so the model would have nothing to answer"
    if len(request.labels) > MAX_LABELS:
        problems["labels"] = f"a run may have at most {MAX_LABELS}"
    for key, value in request.labels.items():
        if not LABEL_KEY.fullmatch(key):
            problems["labels"] = f"the key {key[:80]!r} must start with a letter and be up to 64 letters, digits, _./-"
        elif not LABEL_VALUE.fullmatch(value):
            problems[f"labels.{key}"] = "must be one line of at most 256 characters"
    if problems:
        raise Invalid("; ".join(f"{place}: {text}" for place, text in problems.items()) + ".", problems)
    check_budget(request.budget)


def _continued(actor: Actor, run_id: str, given: dict[str, Any] | None) -> tuple[Run, dict[str, Any]]:
    try:
        earlier = find_run(actor, run_id)
    except NotFound as error:
        raise Invalid(f"continues: {error}", {"continues": "unknown"}) from None
    context = Journal(earlier).select(seq=1)[0].data["context"]
    if given and given != context:
        raise Invalid("A run that continues another has that run's context. Leave `context` out, or send the same.")
    return earlier, context
