"""The API as a whole: its tokens, how it reads requests, its errors and its OpenAPI document."""

import json
from collections.abc import Callable, Iterator
from functools import cache, wraps
from http import HTTPStatus
from itertools import islice
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.parser import Parser
from ninja.renderers import JSONRenderer
from ninja.security import HttpBearer

from approvals.absences.api import router as absences
from approvals.api import router as approvals
from approvals.delays_api import router as delays
from approvals.gate import BACKENDS
from approvals.grants_api import router as grants
from console.audit.api import router as audit
from console.errors import TOO_BIG_WITH_FILES, no_database, problem
from console.groups_api import router as groups
from console.schedules_api import router as schedules
from people import tokens
from people.credentials import bearer_of
from people.roles import Actor
from runs.actions_api import actions_router
from runs.ag_ui_api import ag_ui_router
from runs.api import controls_router
from runs.api import router as runs
from runs.chat_api import issuing_router as chat_tokens
from runs.database import DATABASE_AWAY
from runs.starting import TooLarge
from runs.workspaces_api import router as workspaces
from sayso import codec
from sayso.exceptions import Invalid, Refusal, suggest
from sayso.problems import pydantic_problem
from sayso.sizes import MAX_REQUEST_BYTES

# Reading a body.

MAX_DEPTH = 128


class Unreadable(Refusal):
    title = "Bad request"


class BodyParser(Parser):
    """Parses a JSON body, and refuses one that is nested too deeply for any code to walk."""

    def __init__(self, most_values: int | None = None) -> None:
        self._most_values = most_values

    def parse_body(self, request: HttpRequest) -> Any:
        # Files are a few long texts. As many bytes of small values would take twenty times their size in memory.
        if len(request.body) > MAX_REQUEST_BYTES and sum(map(request.body.count, b",[{")) > MAX_REQUEST_BYTES // 2:
            raise TooLarge(TOO_BIG_WITH_FILES)
        try:
            body = codec.loads(request.body)
            sizes = list(islice(_level_sizes(body), MAX_DEPTH + 1))
            if self._most_values and sum(sizes) > self._most_values:
                raise TooLarge(f"This request's body may have at most {self._most_values:,} values.")
            if len(sizes) <= MAX_DEPTH:
                return body
        except RecursionError:
            pass
        except json.JSONDecodeError as error:
            raise Unreadable(f"The body is not valid JSON: {error}.") from None
        except UnicodeDecodeError:
            raise Unreadable("The body is not valid JSON: it is not UTF-8.") from None
        except ValueError:
            raise Unreadable("The body holds a number with too many digits. Send it as text.") from None
        raise Unreadable(f"The body is nested more than {MAX_DEPTH} levels deep, so Sayso does not parse it.")


def _level_sizes(body: Any) -> Iterator[int]:
    """Yield how many values the lists and objects at each depth hold."""
    level = [body]
    while containers := [each for each in level if isinstance(each, dict | list)]:
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
        yield len(level)


# Unknown parameters.

View = Callable[..., Any]
_MOST_PROBLEMS = 20


def refuse_unknown_parameters(api: NinjaAPI) -> None:
    """Hold every request to what the OpenAPI document says its route takes. A view's name is its operation's id.

    django-ninja ignores them. A misspelt or empty filter would list everything, and those ids could go on to a bulk
    action.
    """

    @cache
    def operations() -> dict[str, dict[str, Any]]:
        paths = api.get_openapi_schema()["paths"].values()
        return {operation["operationId"]: operation for methods in paths for operation in methods.values()}

    def decorate(view: View) -> View:
        @wraps(view)
        def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            operation = operations()[view.__name__]
            problems: dict[str, str] = {}
            for place, text in [*_query_problems(request, operation), *_body_problems(request, operation)]:
                if len(problems) < _MOST_PROBLEMS:
                    problems[place[:80]] = text
            if problems:
                raise Invalid.at(problems)
            return view(request, *args, **kwargs)

        return checked

    api.add_decorator(decorate)


def _query_problems(request: HttpRequest, operation: dict[str, Any]) -> Iterator[tuple[str, str]]:
    known = {each["name"]: each["schema"] for each in operation["parameters"] if each["in"] == "query"}
    for name, values in list(request.GET.lists())[: len(known) + _MOST_PROBLEMS]:
        if name not in known:
            yield name, f"is not a parameter of this route. {suggest(name[:80], known) if known else 'It takes none.'}"
        elif len(set(values)) > 1 and known[name].get("type") != "array":
            yield name, "is given more than once, and takes only one value"
        elif name != "cursor" and not all(value.strip() for value in values):  # As from a variable that was not set.
            yield name, "is empty. Give it a value, or leave it out"


def _body_problems(request: HttpRequest, operation: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield a problem if a body was sent to a route that takes none.

    Many clients cannot send a POST without some body, so an empty one is let through.
    """
    if "requestBody" not in operation and b"".join(request.body.split()) not in (b"", b"{}", b"null", b'""'):
        yield "body", "this route takes none"


# Bearer tokens, the OpenAPI document, and errors as RFC 9457 problem documents.

_PROBLEM = {
    "type": "object",
    "required": ["type", "title", "status", "detail"],
    "properties": {
        **{name: {"type": "string"} for name in ("type", "title", "detail")},
        "status": {"type": "integer"},
        "errors": {"type": "object", "additionalProperties": {"type": "string"}, "description": "By place."},
    },
}


class BearerTokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        return tokens.authenticate(token)


class ExactRenderer(JSONRenderer):
    """Writes every digit of a number, so that an outside agent is granted exactly what was approved."""

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> str:
        return codec.dumps(data, cls=self.encoder_class)


class Api(NinjaAPI):
    _document: OpenAPISchema | None = None

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        """Return the OpenAPI document. It is cached, since it is slow to make and anyone may ask for it."""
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
    auth=BearerTokenAuth(),
    parser=BodyParser(),
    renderer=ExactRenderer(),
    docs_url=None,
    urls_namespace="api",
)
refuse_unknown_parameters(api)
api.add_router("", controls_router(BACKENDS))
api.add_router("", runs)
api.add_router("", workspaces)
api.add_router("", chat_tokens)
api.add_router("", actions_router(BACKENDS))
api.add_router("", ag_ui_router(BACKENDS))
api.add_router("", approvals)
api.add_router("", grants)
api.add_router("", delays)
api.add_router("", groups)
api.add_router("", absences)
api.add_router("", schedules)
api.add_router("", audit)


@api.exception_handler(Refusal)
def _refused(request: HttpRequest, error: Refusal) -> HttpResponse:
    more = {"errors": codec.plain(problems)} if (problems := getattr(error, "problems", None)) else {}
    return problem(error.status, error.title, codec.plain(str(error)), **more)


@api.exception_handler(AuthenticationError)
def _unauthenticated(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    if bearer_of(request):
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
    if isinstance(cause, TooLarge):
        return problem(cause.status, cause.title, str(cause))
    detail = str(cause) if isinstance(cause, Refusal) else f"{error}."
    return problem(error.status_code, HTTPStatus(error.status_code).phrase, detail)


@api.exception_handler(RequestDataTooBig)
def _too_big(request: HttpRequest, error: RequestDataTooBig) -> HttpResponse:
    return problem(413, "Too large", TOO_BIG_WITH_FILES)


for _error in DATABASE_AWAY:
    api.exception_handler(_error)(no_database)
