"""The API routes that start, control and read runs."""

from typing import Any, Literal

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router, Status
from ninja.params import functions as param_functions

from people.signin import actor_of
from runs import starting
from runs.api_schemas import (
    BulkIn,
    BulkRunResults,
    EventList,
    ForkIn,
    ResumeIn,
    RunIn,
    RunList,
    RunOut,
    SignalIn,
    SignalOut,
    StateOut,
    StepList,
    UndoIn,
    serialize_run,
    serialize_status,
    serialize_step,
)
from runs.control import forking, operating, signalling, undoing
from runs.files import serving
from runs.gate import Backends
from runs.journal import Journal
from runs.llm.transcript import stored
from runs.redaction.masking import mask_of
from runs.selectors.access import Paging, find_run
from runs.selectors.excerpts import Outline, read_steps
from runs.selectors.listing import RunFilter
from runs.selectors.snapshots import state_at
from runs.selectors.status import statuses
from runs.states import State
from runs.streaming.responses import run_stream
from sayso import codec
from sayso.exceptions import Invalid
from sayso.schemas import fields_not_json

router = Router(tags=["runs"])
MAX_WAIT_SECONDS = 30
WAIT_HEADER = "Sayso-Wait"
"""Asks `console.long_polls` to keep an answer back until the run has moved. It never reaches the caller."""
IDEMPOTENCY_KEY: Any = param_functions.Header("", alias="Idempotency-Key", max_length=255)
WAIT: Any = param_functions.Query(0, ge=0, le=MAX_WAIT_SECONDS)


@router.post("/signals", response={202: SignalOut})
def send_signal(request: HttpRequest, body: SignalIn, key: str = IDEMPOTENCY_KEY) -> Any:
    """It is kept whether or not a run waits yet. The same `Idempotency-Key` again sends nothing more."""
    signal = signalling.send(actor_of(request), body.agent, body.key, body.data, idempotency_key=key.strip())
    return Status(202, {"id": signal.id, "agent": signal.agent, "sent_at": signal.sent_at})


@router.get("/runs/{id}", response=RunOut)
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
    return serialize_run(run)


_EVENTS = {"description": "Server-sent events.", "content": {"text/event-stream": {}}}
_OVER = {"description": "The position is that of `ended`, so nothing follows."}
_LAST_EVENT_ID: Any = param_functions.Header("", alias="Last-Event-ID")


@router.get("/runs/{id}/stream", openapi_extra={"responses": {200: _EVENTS, 204: _OVER}})
def stream_run(request: HttpRequest, id: str, after: str = "", last_event_id: str = _LAST_EVENT_ID) -> Any:
    """The events `text`, `reset`, `waiting` and `ended`. `Last-Event-ID`, or else `after`, resumes after that event."""
    return run_stream(request, find_run(actor_of(request), id))


@router.get("/runs/{id}/steps", response=StepList)
def list_steps(request: HttpRequest, id: str, paging: Query[Paging]) -> Any:
    run = find_run(actor_of(request), id)
    steps = read_steps(Outline(run), mask_of(run), paging.after, paging.limit)
    return paging.numbered(list(map(serialize_step, steps)), run.steps)


@router.get("/runs/{id}/files/{sha256}", openapi_extra=serving.FILE_RESPONSE)
def get_run_file(request: HttpRequest, id: str, sha256: str, size: serving.FileSize = None) -> HttpResponse:
    """A file of its request, its steps or its output. With `size`, a scaled JPEG of a picture."""
    run = find_run(actor_of(request), id)
    return serving.response_for(run, Journal(run).files(), sha256, size)


@router.get("/runs/{id}/events", response=EventList)
def list_events(request: HttpRequest, id: str, paging: Query[Paging]) -> Any:
    run = find_run(actor_of(request), id)
    events = [
        {"seq": record.seq, "type": record.type, "at": record.at, "data": codec.exact(record.data)}
        | {name: getattr(record, name) or None for name in ("step", "tool", "actor", "approval")}
        for record in map(mask_of(run).record, Journal(run).select(paging.limit, seq__gt=paging.after))
    ]
    return paging.numbered(events, run.head_seq)


def controls_router(backends: Backends) -> Router:
    """Return the routes that start and control runs. Mount them first, or `/runs/{id}` takes `/runs/bulk`."""
    router = Router(tags=["runs"])

    @router.post("/runs", response={201: RunOut})
    def start_run(request: HttpRequest, body: RunIn, key: str = IDEMPOTENCY_KEY) -> Any:
        """The same `Idempotency-Key` again gives the same run."""
        traceparent = request.headers.get("traceparent", "").strip()
        run = starting.start(
            actor_of(request),
            body.as_request(),
            idempotency_key=key.strip(),
            traceparent=traceparent,
            backends=backends,
        )
        return Status(201, serialize_run(run))

    # Django gives all the methods of one path to a single router.
    @router.get("/runs", response=RunList)
    def list_runs(request: HttpRequest, where: Query[RunFilter], paging: Query[Paging]) -> Any:
        """Newest first. Every filter that is given must match."""
        page, cursor = paging.newest_first(where.runs(actor_of(request)))
        return {"items": [serialize_status(status) for status in statuses(page)], "next": cursor}

    @router.post("/runs/bulk", response=BulkRunResults)
    def operate_runs(request: HttpRequest, body: BulkIn) -> Any:
        """Pauses, resumes or cancels these runs, each on its own. One that is refused does not stop the others."""
        if body.afresh and body.action != "resume":
            raise Invalid("`afresh` goes only with the action `resume`.", {"afresh": "misplaced"})
        results = operating.operate_many(
            actor_of(request), "afresh" if body.afresh else body.action, body.ids, backends
        )
        done = {
            each.run.id: serialize_status(each) for each in statuses([result.run for result in results if result.run])
        }
        items = [
            {"id": codec.plain(each.id), "run": done.get(each.id), "status": 200, "detail": None}
            | ({"status": each.refusal.status, "detail": str(each.refusal)} if each.refusal else {})
            for each in results
        ]
        return {"items": items}

    @router.post("/runs/{id}/pause", response=RunOut)
    def pause_run(request: HttpRequest, id: str) -> Any:
        """Pauses the run and its descendants."""
        return serialize_run(operating.pause(actor_of(request), id, backends))

    @router.post("/runs/{id}/resume", response=RunOut)
    def resume_run(request: HttpRequest, id: str, body: ResumeIn = ResumeIn()) -> Any:  # noqa: B008
        """Goes on from the last checkpoint of a paused or failed run, with the descendants that it stopped."""
        require_json({"result": body.result})
        supplied = operating.SuppliedResult(body.result, body.step) if "result" in body.model_fields_set else None
        if body.step is not None and not supplied:
            raise Invalid("`step` says which call `result` is for, so it needs a `result`.", {"step": "misplaced"})
        how = operating.ResumeOptions(body.budget or {}, body.note or "", supplied, afresh=body.afresh)
        return serialize_run(operating.resume(actor_of(request), id, how, backends))

    @router.post("/runs/{id}/cancel", response=RunOut)
    def cancel_run(request: HttpRequest, id: str) -> Any:
        """An operator may cancel any run, and a requester their own unless it is paused."""
        return serialize_run(operating.cancel(actor_of(request), id, backends))

    return router


@router.post("/runs/{id}/fork", response=RunOut)
def fork_run(request: HttpRequest, id: str, body: ForkIn, key: str = IDEMPOTENCY_KEY) -> Any:
    """A new run with the steps before `step`. 409 while a write is unsettled."""
    how = forking.ForkOptions(**body.model_dump(exclude_unset=True))
    return serialize_run(forking.fork(actor_of(request), id, how, idempotency_key=key.strip()))


@router.post("/runs/{id}/undo", response={201: RunOut})
def undo_run(request: HttpRequest, id: str, body: UndoIn = UndoIn(), key: str = IDEMPOTENCY_KEY) -> Any:  # noqa: B008
    """A new run that undoes this one's writes, newest first. 409 unless it has ended and has a write left to undo."""
    return Status(201, serialize_run(undoing.undo(actor_of(request), id, body.steps, idempotency_key=key.strip())))


@router.get("/runs/{id}/steps/{number}/state", response=StateOut)
def get_state(request: HttpRequest, id: str, number: int) -> Any:
    """The run just before this step."""
    state = state_at(find_run(actor_of(request), id), number).shown_to(actor_of(request))
    budget = {each.name: {"used": each.used, "limit": each.limit} for each in state.budget}
    messages = [stored(each) for each in state.messages]
    return codec.exact({**vars(state), "budget": budget, "messages": messages})


def require_json(values: dict[str, Any]) -> None:
    if problems := fields_not_json(values):
        raise Invalid.at(problems)
