"""The API of outside agents."""

from typing import Any, Literal

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from ninja import Router, Status

from people.signin import actor_of
from people.signin.sessions import public_link
from runs.actions import requests, schemas
from runs.actions.driver import ActionState
from runs.actions.requests import ActionStatus
from runs.api import WAIT, WAIT_HEADER, require_json
from runs.api_schemas import RunOut, serialize_run
from runs.gate import Backends
from sayso import codec

_UNSETTLED = (ActionState.PENDING, ActionState.CLAIMED, ActionState.UNKNOWN)


def actions_router(backends: Backends) -> Router:
    """Return the routes for outside agents, whose calls are put to this gate."""
    router = Router(tags=["actions"])

    @router.post("/actions", response={201: schemas.ActionOut})
    def propose_action(request: HttpRequest, body: schemas.ActionIn) -> Any:
        """The same thread and key give the same action. 409 if the tool or the arguments differ from the first time."""
        require_json(body.model_dump(by_alias=True))
        traceparent = request.headers.get("traceparent", "").strip()
        return Status(201, _action(request, requests.propose(actor_of(request), body, backends, traceparent)))

    @router.get("/actions/{id}", response=schemas.ActionOut)
    def get_action(
        request: HttpRequest,
        response: HttpResponse,
        id: str,
        wait: float = WAIT,
        until: Literal["settled"] | None = None,
    ) -> Any:
        """`wait` holds the answer while it is pending, or with `until=settled` while it is claimed or unknown too."""
        standing = requests.look(actor_of(request), id, backends)
        if wait and standing.state in (_UNSETTLED if until else [ActionState.PENDING]):
            response[WAIT_HEADER] = f"{standing.run.id} {standing.run.head_seq} {wait}"
        return _action(request, standing)

    @router.post("/actions/{id}/claim", response=schemas.ActionOut)
    def claim_action(request: HttpRequest, id: str, body: schemas.ClaimIn) -> Any:
        """Checks everything again, and is granted to one `claim_key`. Run the tool only after a 200."""
        require_json(body.model_dump())
        return _action(request, requests.claim(actor_of(request), id, body, backends))

    @router.post("/actions/{id}/result", response=schemas.ActionOut)
    def report_result(request: HttpRequest, id: str, body: schemas.ResultIn) -> Any:
        """A late result settles an unknown outcome. A repeated one changes nothing."""
        return _action(request, requests.report(actor_of(request), id, body, backends))

    @router.post("/actions/{id}/withdraw", response=schemas.ActionOut)
    def withdraw_action(request: HttpRequest, id: str) -> Any:
        return _action(request, requests.withdraw(actor_of(request), id, backends))

    @router.post("/runs/{id}/finish", response=RunOut)
    def finish_run(request: HttpRequest, id: str, body: schemas.FinishIn = schemas.FinishIn()) -> Any:  # noqa: B008
        """Ends a thread. What is unclaimed is withdrawn, and a claim with no result becomes an unknown outcome."""
        require_json(body.model_dump())
        return serialize_run(requests.finish(actor_of(request), id, body.output, backends))

    return router


def _action(request: HttpRequest, standing: ActionStatus) -> dict[str, Any]:
    """Unmasked: only the agent that sent the arguments gets this, and it has to run them."""
    step, outcome = standing.step, standing.step.outcome
    approval = step.approval or (step.asks[-1].approval if step.asks else None)
    path = reverse("approval", args=[approval]) if approval else standing.run.get_absolute_url()
    reasons = {
        ActionState.DENIED: _refusal(standing),
        ActionState.WITHDRAWN: outcome.get("reason") or f"Its thread is {standing.run.state}.",
        ActionState.FAILED: outcome.get("error"),
        ActionState.UNKNOWN: step.failures[-1].data["error"] if step.failures else None,
    }
    shown = {"args": step.args, "result": outcome.get("result"), "reason": reasons.get(standing.state)}
    if standing.state not in reasons and step.edit:
        shown["reason"] = step.edit.data["reason"] or None
    return {
        **codec.exact(shown),
        "id": standing.id,
        "run": standing.run.id,
        "state": standing.state.value,
        "tool": step.tool,
        "effect": step.effect,
        "edited": step.edit is not None,
        "revise": outcome.get("revise", False),
        "delayed_until": step.delay.data["until"] if step.delay and standing.state is ActionState.PENDING else None,
        "granted": standing.granted,
        "approval": approval,
        "url": public_link(request, path),
        "messages_id": standing.messages_id,
    }


def _refusal(standing: ActionStatus) -> str | None:
    ending = standing.step.ending
    did = "stopped" if "stopped" in standing.step.outcome else "rejected"
    return ending.data.get("reason") or f"{ending.actor} {did} it." if ending else None
