"""The API of runs."""

from typing import Any, Literal

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router, Status
from ninja.params import functions as param_functions

from people.refusals import Invalid
from people.signin import actor_of
from runs.api import schemas
from runs.control import bulk, forking, operating, starting
from runs.hiding.masking import mask_of
from runs.journal import Journal
from runs.loop.transcript import stored
from runs.models import Run
from runs.reading.access import find_run
from runs.reading.excerpts import read_steps
from runs.reading.listing import RunFilter
from runs.reading.outline import Outline
from runs.reading.paging import Paging
from runs.reading.snapshots import state_at
from runs.reading.standing import Standing, standings
from runs.states import State, StepKind
from runs.steps import Step
from sayso import codec, questions
from sayso.schemas import fields_not_json

router = Router(tags=["runs"])
MAX_WAIT_SECONDS = 30
WAIT_HEADER = "Sayso-Wait"
"""Asks `console.long_polls` to keep an answer back until the run has moved. It never reaches the caller."""
_KEY: Any = param_functions.Header("", alias="Idempotency-Key", max_length=255)
WAIT: Any = param_functions.Query(0, ge=0, le=MAX_WAIT_SECONDS)


@router.post("/runs", response={201: schemas.RunOut})
def start_run(request: HttpRequest, body: schemas.RunIn, key: str = _KEY) -> Any:
    """The same `Idempotency-Key` again gives the same run."""
    wanted = starting.Request(
        body.agent, body.input, body.context, body.labels or {}, body.budget or {}, body.continues
    )
    traceparent = request.headers.get("traceparent", "").strip()
    run = starting.start(actor_of(request), wanted, idempotency_key=key.strip(), traceparent=traceparent)
    return Status(201, shown_run(run))


@router.get("/runs", response=schemas.RunList)
def list_runs(request: HttpRequest, where: Query[RunFilter], paging: Query[Paging]) -> Any:
    """Newest first. Every filter that is given must match."""
    page, cursor = paging.newest_first(where.runs(actor_of(request)))
    return {"items": [_run(standing) for standing in standings(page)], "next": cursor}


@router.post("/runs/bulk", response=schemas.BulkRunResults)
def operate_runs(request: HttpRequest, body: schemas.BulkIn) -> Any:
    """Pauses, resumes or cancels these runs, each on its own. One that is refused does not stop the others."""
    results = bulk.operate_many(actor_of(request), body.action, body.ids)
    done = {each.run.id: _run(each) for each in standings([result.run for result in results if result.run])}
    items = [
        {"id": codec.plain(each.id), "run": done.get(each.id), "status": 200, "detail": None}
        | ({"status": each.refusal.status, "detail": str(each.refusal)} if each.refusal else {})
        for each in results
    ]
    return {"items": items}


@router.get("/runs/{id}", response=schemas.RunOut)
def get_run(
    request: HttpRequest,
    response: HttpResponse,
    id: str,
    wait: float = WAIT,
    until: Literal["ended"] | None = None,
) -> Any:
    """`wait` holds the answer until the run is neither queued nor running, or with `until=ended` until it has ended."""
    run = find_run(actor_of(request), id)
    if wait and (not run.ended if until else run.state in (State.QUEUED, State.RUNNING)):
        response[WAIT_HEADER] = f"{run.id} {run.state} {wait}"
    return shown_run(run)


@router.get("/runs/{id}/steps", response=schemas.StepList)
def list_steps(request: HttpRequest, id: str, paging: Query[Paging]) -> Any:
    run = find_run(actor_of(request), id)
    steps = read_steps(Outline(run), mask_of(run), paging.after, paging.limit)
    return paging.numbered(list(map(_step, steps)), run.steps)


@router.get("/runs/{id}/events", response=schemas.EventList)
def list_events(request: HttpRequest, id: str, paging: Query[Paging]) -> Any:
    run = find_run(actor_of(request), id)
    events = [
        {"seq": record.seq, "type": record.type, "at": record.at, "data": codec.exact(record.data)}
        | {name: getattr(record, name) or None for name in ("step", "tool", "actor", "approval")}
        for record in map(mask_of(run).record, Journal(run).select(paging.limit, seq__gt=paging.after))
    ]
    return paging.numbered(events, run.head_seq)


@router.post("/runs/{id}/pause", response=schemas.RunOut)
def pause_run(request: HttpRequest, id: str) -> Any:
    """Pauses the run and its descendants."""
    return shown_run(operating.pause(actor_of(request), id))


@router.post("/runs/{id}/resume", response=schemas.RunOut)
def resume_run(request: HttpRequest, id: str, body: schemas.ResumeIn = schemas.ResumeIn()) -> Any:  # noqa: B008
    """Goes on from the last checkpoint of a paused or failed run, with the descendants that it stopped."""
    require_json({"result": body.result})
    supplied = operating.Supplied(body.result, body.step) if "result" in body.model_fields_set else None
    if body.step is not None and not supplied:
        raise Invalid("`step` says which call `result` is for, so it needs a `result`.", {"step": "misplaced"})
    how = operating.Resumption(body.budget or {}, body.note or "", supplied)
    return shown_run(operating.resume(actor_of(request), id, how))


@router.post("/runs/{id}/cancel", response=schemas.RunOut)
def cancel_run(request: HttpRequest, id: str) -> Any:
    return shown_run(operating.cancel(actor_of(request), id))


@router.post("/runs/{id}/fork", response=schemas.RunOut)
def fork_run(request: HttpRequest, id: str, body: schemas.ForkIn, key: str = _KEY) -> Any:
    """A new run with the steps before `step`. 409 while a write is unsettled."""
    how = forking.Forking(**body.model_dump(exclude_unset=True))
    return shown_run(forking.fork(actor_of(request), id, how, idempotency_key=key.strip()))


@router.get("/runs/{id}/steps/{number}/state", response=schemas.StateOut)
def get_state(request: HttpRequest, id: str, number: int) -> Any:
    """The run just before this step."""
    state = state_at(find_run(actor_of(request), id), number).shown_to(actor_of(request))
    budget = {each.name: {"used": each.used, "limit": each.limit} for each in state.budget}
    messages = [stored(each) for each in state.messages]
    return codec.exact({**vars(state), "budget": budget, "messages": messages})


def require_json(values: dict[str, Any]) -> None:
    if problems := fields_not_json(values):
        raise Invalid.at(problems)


def shown_run(run: Run) -> dict[str, Any]:
    return _run(standings([run])[0])


def _run(standing: Standing) -> dict[str, Any]:
    run, cause, detail = standing.run, standing.cause, codec.plain(standing.detail)
    counts = {name: getattr(run, name) for name in ("steps", "tool_calls", "input_tokens", "output_tokens", "cost")}
    waiting_on = None
    if run.state == State.WAITING:
        awaited = run.awaits if cause["awaits"] else None  # The masked event says whether it may be named.
        waiting_on = {"kind": run.reason, "id": cause["approval"] or awaited or None, "until": cause["until"]}
    return {
        **{name: getattr(run, name) for name in ("id", "agent", "state", "labels", "created_at", "updated_at")},
        "reason": run.reason if run.state == State.PAUSED else detail,
        "detail": detail,
        "output": codec.exact(cause.get("output")),
        "flags": run.flag_list,
        "usage": {**counts, "tokens": run.input_tokens + run.output_tokens, "active_seconds": run.active_ms / 1000},
        "parent": run.parent_id,
        "forked_from": run.forked_from_id,
        "waiting_on": waiting_on,
        "continues": run.continues_id,
        "requester": standing.created.actor or None,
    }


def _step(step: Step) -> dict[str, Any]:
    outcome = step.outcome
    said = [part["text"] for part in outcome.get("parts", []) if part["kind"] == "text"]
    shown = {
        "number": step.number,
        "kind": "child" if step.child else "question" if step.tool == questions.NAME else step.kind.value,
        "child": step.child or None,
        "tool": step.tool or None,
        "args": step.args,
        "state": step.state.value,
        "result": "\n\n".join(said) or None if step.kind is StepKind.MODEL else outcome.get("result"),
        "attempts": step.attempts,
        "error": outcome.get("error") or outcome.get("reason") or outcome.get("unverified"),
    }
    return dict(codec.exact(shown))
