"""The route that issues chat tokens, and the only routes that take one, with the shapes of their answers."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any, Literal

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from ninja import Query, Router, Status
from pydantic import BaseModel, Field

from people.signin import actor_of
from runs.api import IDEMPOTENCY_KEY
from runs.api_schemas import RunIn
from runs.chat import tokens, turns
from runs.control import operating
from runs.gate import Backends
from runs.models import Run
from runs.schemas import Body
from runs.selectors.access import Paging
from runs.states import State
from runs.streaming.responses import run_stream
from sayso import codec

MAX_STREAMS = 8
"""How many streams one chat token may have open on a web process."""


class ChatTokenIn(Body):
    agent: str
    context: dict[str, Any] | None = Field(default=None, description="That of every turn. The page never sees it.")
    labels: dict[str, str] | None = None
    continues: str | None = Field(
        default=None, description="A run of the conversation that the token is to go on with."
    )
    seconds: float = Field(
        default=tokens.DEFAULT_SECONDS, ge=1, le=tokens.MAX_SECONDS, description="How long it lasts."
    )
    budget: tokens.ChatBudget | None = None


class ChatTokenOut(BaseModel):
    token: str
    expires_at: datetime


class TurnIn(RunIn):
    agent: str = Field(default="", description="The token's own, if it is given.")


class Reply(BaseModel):
    step: int
    text: str


class SentFile(BaseModel):
    name: str
    media_type: str


class WaitKind(BaseModel):
    kind: str


class TurnOut(BaseModel):
    """All that a chat token sees of a run."""

    id: str
    agent: str
    state: str
    reason: Literal["interrupted"] | None
    input: Any
    files: list[SentFile]
    replies: list[Reply]
    output: str | None
    waiting_on: WaitKind | None
    continues: str | None
    created_at: datetime


class TurnList(BaseModel):
    items: list[TurnOut]
    next: str | None


issuing_router = Router(tags=["runs"])


@issuing_router.post("/chat-tokens", response={201: ChatTokenOut})
def issue_chat_token(request: HttpRequest, body: ChatTokenIn) -> Any:
    """A token for a customer's browser, which is good for one conversation with one agent."""
    terms = tokens.ChatTerms(
        body.agent, body.context, body.labels or {}, body.continues, body.seconds, body.budget or tokens.ChatBudget()
    )
    secret, expires_at = tokens.issue(actor_of(request), terms)
    return Status(201, {"token": secret, "expires_at": expires_at})


def chat_of(request: HttpRequest) -> tokens.Chat:
    """Return the chat token behind a request to one of `chat_router`'s routes."""
    chat: tokens.Chat = request.auth  # type: ignore[attr-defined]
    return chat


def chat_router(backends: Backends) -> Router:
    """Return the routes that a chat token reaches. They have the addresses of the ordinary ones, and show less."""
    router = Router()

    @router.post("/runs", response={201: TurnOut})
    def take_turn(request: HttpRequest, body: TurnIn, key: str = IDEMPOTENCY_KEY) -> Any:
        chat = chat_of(request)
        wanted = body.model_copy(update={"agent": body.agent or chat.agent}).as_request()
        return Status(201, _serialize([turns.take_turn(chat, wanted, backends, idempotency_key=key.strip())])[0])

    @router.get("/runs", response=TurnList)
    def list_turns(request: HttpRequest, paging: Query[Paging]) -> Any:
        page, cursor = paging.newest_first(turns.turns_of(chat_of(request)))
        return {"items": _serialize(page), "next": cursor}

    @router.get("/runs/{id}", response=TurnOut)
    def get_turn(request: HttpRequest, id: str) -> Any:
        return _serialize([turns.find_turn(chat_of(request), id)])[0]

    @router.get("/runs/{id}/stream")
    def stream_turn(request: HttpRequest, id: str, after: str = "") -> HttpResponseBase:
        chat = chat_of(request)
        run = turns.find_turn(chat, id)
        return run_stream(
            request, run, chat.check, most_per_token=MAX_STREAMS, shown=partial(turns.shown_event, chat, run)
        )

    @router.post("/runs/{id}/cancel", response=TurnOut)
    def cancel_turn(request: HttpRequest, id: str) -> Any:
        chat = chat_of(request)
        return _serialize([operating.cancel(chat.issuer, turns.find_turn(chat, id).id, backends)])[0]

    return router


def _serialize(runs: Sequence[Run]) -> list[dict[str, Any]]:
    return [_serialize_turn(turn) for turn in turns.read_turns(runs)]


def _serialize_turn(turn: turns.Turn) -> dict[str, Any]:
    run, created = turn.status.run, turn.status.created.data
    said = {
        "input": created["input"],
        "files": [{"name": each["name"], "media_type": each["media_type"]} for each in created.get("files", [])],
        "replies": [{"step": step, "text": text} for step, text in turn.replies.items() if text],
        "output": turn.output,
    }
    return {
        **{name: getattr(run, name) for name in ("id", "agent", "state", "created_at")},
        **codec.exact(said),
        "reason": "interrupted" if run.interrupted else None,
        "waiting_on": {"kind": run.reason} if run.state == State.WAITING else None,
        "continues": run.continues_id,
    }
