"""The route of the AG-UI protocol, once for API tokens and once for chat tokens."""

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from ninja import Router

from people.roles import Role
from people.signin import actor_of
from runs import starting
from runs.ag_ui.events import Answer, farewell
from runs.ag_ui.messages import AgUiIn
from runs.ag_ui.threads import ChatThread, Thread, UserThread
from runs.chat_api import MAX_STREAMS, chat_of
from runs.gate import Backends
from runs.streaming.responses import event_stream
from sayso.exceptions import Forbidden, Invalid

_PATH = "/agents/{name}/ag-ui"
_STREAM = {"responses": {200: {"description": "AG-UI's events.", "content": {"text/event-stream": {}}}}}


def ag_ui_router(backends: Backends) -> Router:
    """Return the route for API tokens."""
    router = Router(tags=["runs"])

    @router.post(_PATH, openapi_extra=_STREAM)
    def run_ag_ui(request: HttpRequest, name: str, body: AgUiIn) -> HttpResponseBase:
        """Adds the new user messages to the thread's conversation as a turn, and streams its last turn."""
        actor = actor_of(request)
        actor.require(Role.REQUESTER, "hold a conversation")
        agent = starting.find_agent(actor, name, "hold a conversation with it").name
        if not body.thread_id.strip():  # As from a variable that was not set, which would put everyone in one thread.
            raise Invalid.at({"threadId": "is empty"})
        return _answer(request, body, UserThread(actor, agent, body.thread_id), backends)

    return router


def chat_ag_ui_router(backends: Backends) -> Router:
    """Return the route for chat tokens."""
    router = Router()

    @router.post(_PATH)
    def run_ag_ui(request: HttpRequest, name: str, body: AgUiIn) -> HttpResponseBase:
        chat = chat_of(request)
        if name != chat.agent:
            raise Forbidden("This chat token is for another agent.")
        return _answer(request, body, ChatThread(chat, name), backends, MAX_STREAMS)

    return router


def _answer(
    request: HttpRequest, body: AgUiIn, thread: Thread, backends: Backends, most_per_token: int | None = None
) -> HttpResponseBase:
    if body.resume:
        raise Forbidden("`resume` answers an interrupt, and Sayso sends none. Approvals are decided by approvers.")
    # CopilotKit asks for suggestions so, in a user message of its own making. That must not become the customer's turn.
    if isinstance(body.forwarded_props, dict) and isinstance(body.forwarded_props.get("toolChoice"), dict):
        raise Invalid.at({"forwardedProps.toolChoice": "demands a call of a front end's tool, which no agent can make"})
    answer = Answer(body, thread, thread.take(body.messages, backends))
    return event_stream(request, answer.frames(), most_per_token=most_per_token, farewell=farewell())
