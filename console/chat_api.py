"""The API as a chat token sees it, which is a URLconf of its own.

A request with a chat token is resolved here and nowhere else, and the ordinary API does not know such a token. So a
route is closed to customers' browsers until it is added to this one.
"""

from django.http import HttpRequest, HttpResponse
from django.urls import path, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja.security import HttpBearer

from approvals.gate import BACKENDS
from console import urls
from console.api import Api, BodyParser, ExactRenderer, api, refuse_unknown_parameters
from console.cors import require_listed_origin
from console.errors import problem
from console.urls import handler400, handler404, handler500
from runs.ag_ui_api import chat_ag_ui_router
from runs.chat import tokens
from runs.chat_api import chat_router
from sayso.exceptions import Misconfigured, Tampered

__all__ = ["handler400", "handler404", "handler500", "urlpatterns"]

MAX_VALUES = 50_000
"""In one body. Validation takes over a kilobyte of memory for each wrong one, and anyone may have a chat token."""


class ChatTokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> tokens.Chat:
        # Set before anything is refused, so that a customer who is too quick is not counted against their address.
        request.auth = chat = tokens.authenticate(token)  # type: ignore[attr-defined]
        require_listed_origin(request)
        tokens.count_request(chat)
        return chat


class ChatApi(Api):
    def on_exception(self, request: HttpRequest, exc: Exception) -> HttpResponse:  # type: ignore[override]
        """Answer as the ordinary API does, but without what is meant for an operator."""
        if isinstance(exc, Tampered | Misconfigured):
            return problem(exc.status, "Unavailable", "This conversation cannot be read just now.")
        response = api.on_exception(request, exc)
        if isinstance(exc, tokens.TooFrequent):
            response["Retry-After"] = str(exc.seconds)
        elif isinstance(exc, tokens.NoChatToken):
            response["WWW-Authenticate"] = "Bearer"
        return response


chat_api = ChatApi(
    auth=ChatTokenAuth(),
    parser=BodyParser(MAX_VALUES),
    renderer=ExactRenderer(),
    openapi_url=None,
    urls_namespace="chat",
)
refuse_unknown_parameters(chat_api)
chat_api.add_router("", chat_router(BACKENDS))
chat_api.add_router("", chat_ag_ui_router(BACKENDS))


@csrf_exempt
def refuse(request: HttpRequest) -> HttpResponse:
    return problem(403, "Not allowed", "A chat token can only start, read, stream and cancel its conversation's runs.")


urlpatterns = [
    re_path(r"^api/v1/runs/bulk$", refuse),  # Or it would be taken for a run's id.
    path("api/v1/", chat_api.urls),
    re_path("", refuse),
    *urls.urlpatterns,  # Never reached. Notices that a request sends need their names, to link to the console.
]
