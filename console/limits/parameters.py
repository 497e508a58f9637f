"""Refuses the parts of an API request that its route would not read.

django-ninja ignores them. A misspelt or empty filter would list everything, and those ids could go on to a bulk action.
"""

from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any

from django.http import HttpRequest
from ninja import NinjaAPI

from people.refusals import Invalid
from sayso.errors import suggest

View = Callable[..., Any]
_MOST_PROBLEMS = 20


def refuse_unknown_parameters(api: NinjaAPI) -> None:
    """Hold every request to what the OpenAPI document says its route takes. A view's name is its operation's id."""

    @cache
    def operations() -> dict[str, dict[str, Any]]:
        paths = api.get_openapi_schema()["paths"].values()
        return {operation["operationId"]: operation for methods in paths for operation in methods.values()}

    def decorate(view: View) -> View:
        @wraps(view)
        def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            operation = operations()[view.__name__]
            problems: dict[str, str] = {}
            for place, problem in [*_query_problems(request, operation), *_body_problems(request, operation)]:
                if len(problems) < _MOST_PROBLEMS:
                    problems[place[:80]] = problem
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
    """Many clients cannot send a POST without some body, so an empty one is let through."""
    if "requestBody" not in operation and b"".join(request.body.split()) not in (b"", b"{}", b"null", b'""'):
        yield "body", "this route takes none"
