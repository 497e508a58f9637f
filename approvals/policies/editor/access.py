"""Who may open the policy pages, and how a page says which version it was drawn from."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_http_methods

from approvals.policies.rules import Rule
from approvals.policies.store import PolicySet
from people.refusals import Invalid, NotFound
from people.roles import Role
from people.signin import actor_of

View = Callable[..., HttpResponse]


def for_admins(*methods: str) -> Callable[[View], View]:
    def guard(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, **parts: Any) -> HttpResponse:
            actor_of(request).require(Role.ADMIN, "see or change policies")
            return require_http_methods(list(methods))(view)(request, **parts)

        return guarded

    return guard


def based_on(request: HttpRequest) -> int:
    text = request.POST.get("based_on", "")
    if not (text.isdecimal() and len(text) < 10):
        raise Invalid("This form does not say which version it changes. Reload the page and try again.")
    return int(text)


def rule_named(policies: PolicySet, name: str) -> Rule:
    for rule in policies.rules:
        if rule.name == name:
            return rule
    raise NotFound(f"There is no policy called {name[:100]!r}. It may have been renamed or removed.")
