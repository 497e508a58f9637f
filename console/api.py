"""The API as a whole: bearer tokens, the OpenAPI document, and errors as RFC 9457 problem documents."""

from http import HTTPStatus
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.renderers import JSONRenderer
from ninja.security import HttpBearer

from approvals.api.routes import router as approvals
from console.errors import TOO_BIG, no_database, problem
from console.groups_api import router as groups
from console.limits.bodies import BodyParser
from console.limits.parameters import refuse_unknown_parameters
from people import tokens
from people.refusals import Refusal
from people.roles import Actor
from runs.actions.api import router as actions
from runs.api.routes import router as runs
from runs.connections import DATABASE_AWAY
from sayso import codec
from sayso.problems import pydantic_problem

_PROBLEM = {
    "type": "object",
    "required": ["type", "title", "status", "detail"],
    "properties": {
        **{name: {"type": "string"} for name in ("type", "title", "detail")},
        "status": {"type": "integer"},
        "errors": {"type": "object", "additionalProperties": {"type": "string"}, "description": "By place."},
    },
}


class Token(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        return tokens.authenticate(token)


class ExactRenderer(JSONRenderer):
    """Writes every digit of a number, so that an outside agent is granted exactly what was approved."""

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> str:
        return codec.dumps(data, cls=self.encoder_class)


class Api(NinjaAPI):
    _document: OpenAPISchema | None = None

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        """Made once: it is slow to make, and anyone may ask for it."""
        self._document = self._document or self._describe(**options)
        return self._document

    def _describe(self, **options: Any) -> OpenAPISchema:
        schema = super().get_openapi_schema(**options)
        schema["components"]["schemas"]["Problem"] = _PROBLEM
        content = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for methods in schema["paths"].values():
            for operation in methods.values():
                operation["responses"]["default"] = {"description": "An RFC 9457 problem.", "content": content}
        return schema

    def get_openapi_operation_id(self, operation: Any) -> str:
        return str(operation.view_func.__name__)


api = Api(
    title="Sayso",
    version="1",
    auth=Token(),
    parser=BodyParser(),
    renderer=ExactRenderer(),
    docs_url=None,
    urls_namespace="api",
)
refuse_unknown_parameters(api)
api.add_router("", runs)
api.add_router("", actions)
api.add_router("", approvals)
api.add_router("", groups)


@api.exception_handler(Refusal)
def _refused(request: HttpRequest, error: Refusal) -> HttpResponse:
    more = {"errors": codec.plain(problems)} if (problems := getattr(error, "problems", None)) else {}
    return problem(error.status, error.title, codec.plain(str(error)), **more)


@api.exception_handler(AuthenticationError)
def _unauthenticated(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    if request.headers.get("Authorization", "").lower().startswith("bearer "):
        advice = "This token is unknown, expired or revoked. `sayso token add USER` makes a new one."
    else:
        advice = "Send `Authorization: Bearer TOKEN`. `sayso token add USER` makes one."
    response = problem(401, "No valid token", advice)
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    # A place begins with where it was sent and the view's name for that, which mean nothing to the caller.
    errors = error.errors[:20]
    places = {".".join(map(str, each["loc"][2:] or each["loc"][-1:])): pydantic_problem(each) for each in errors}
    detail = "; ".join(f"{place}: {text}" for place, text in places.items())
    return problem(422, "Invalid input", codec.plain(f"{detail}."), errors=codec.plain(places))


@api.exception_handler(HttpError)
def _unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    cause = error.__cause__  # django-ninja wraps whatever the parser raises.
    detail = str(cause) if isinstance(cause, Refusal) else f"{error}."
    return problem(error.status_code, HTTPStatus(error.status_code).phrase, detail)


@api.exception_handler(RequestDataTooBig)
def _too_big(request: HttpRequest, error: RequestDataTooBig) -> HttpResponse:
    return problem(413, "Too large", TOO_BIG)


for _error in DATABASE_AWAY:
    api.exception_handler(_error)(no_database)
