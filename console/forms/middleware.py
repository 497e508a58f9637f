"""Lets the first copy of a form through to its view, and gives every later copy the first one's answer."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import is_valid_path
from django.utils.deprecation import MiddlewareMixin

from console.forms.submissions import Answer, SentForm
from people.chain import authority
from people.models import Submission
from runs import faults
from runs.connections import DATABASE_AWAY

LAST_SENT_COOKIE = "sayso_sent"
"""Changes whenever a form has acted. `{% csrf_token %}` uses it to keep Back from filling that form in again."""


@dataclass
class _Passage:
    """What the two middlewares tell each other about one request."""

    earlier: Submission | None = None
    reached_view: bool = False
    wrote: bool = False

    def watch(self, execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        self.wrote |= self.reached_view and (connection.in_atomic_block or not sql.startswith("SELECT"))
        return execute(sql, *rest)


class ReplayFirstAnswer:
    """Stores the answer to each form, and replays it to a copy of the form.

    It stands outside the session and CSRF middlewares, since a form such as Sign in changes their cookies. The browser
    drops the first answer of a double tap, so the second has to carry those cookies too.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if not SentForm.is_in(request) or _is_repeatable(request):
            return self.get_response(request)
        form = SentForm(request)
        passage = request.form_passage = _Passage(earlier=form.claim())  # type: ignore[attr-defined]
        if passage.earlier:
            answer = form.answer_in(passage.earlier)
            return _replayed(answer) if answer and _may_see(request, answer) else self.get_response(request)
        faults.point("form:claimed")
        with connection.execute_wrapper(passage.watch):
            response = self.get_response(request)
        with suppress(*DATABASE_AWAY):  # The person must still be told what happened. The claim keeps copies out.
            if passage.reached_view and isinstance(response, HttpResponse) and _may_have_acted(request, response):
                if passage.wrote or "Location" in response:  # A page that only asks for confirmation has done neither.
                    _mark_as_sent(response)
                faults.point("form:answered")
                form.finish(_recorded(request, response))
            else:
                form.release()
        return response


class StopRepeatedForm(MiddlewareMixin):
    """Keeps a copy whose first answer cannot be replayed from its view. It must be the last middleware."""

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        passage: _Passage | None = getattr(request, "form_passage", None)
        if passage and (earlier := passage.earlier):
            context = {"earlier": earlier, "back": f"/{request.path.split('/')[1]}/"}
            return render(request, "console/sent.html", context, status=200 if earlier.finished else 409)
        if passage:
            passage.reached_view = True
        return None


def _is_repeatable(request: HttpRequest) -> bool:
    match = is_valid_path(request.path_info)
    return not match or getattr(match.func, "repeatable", False)


def _may_have_acted(request: HttpRequest, response: HttpResponse) -> bool:
    """A refusal changed nothing, and nor did a form that came back to a stranger. A server error may have."""
    if 400 <= response.status_code < 500:
        return False
    return "Location" in response or request.user.is_authenticated


def _mark_as_sent(response: HttpResponse) -> None:
    secure = settings.SESSION_COOKIE_SECURE
    response.set_cookie(LAST_SENT_COOKIE, secrets.token_hex(4), secure=secure, httponly=True, samesite="Lax")


def _recorded(request: HttpRequest, response: HttpResponse) -> Answer:
    browser = {}
    for name in (settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME):
        before = request.COOKIES.get(name, "")
        browser[name] = [before, response.cookies[name].value if name in response.cookies else before]
    return Answer(
        status=response.status_code,
        headers=dict(response.headers),
        set_cookies=[cookie.OutputString() for cookie in response.cookies.values()],
        body=response.content.decode("latin-1"),
        browser=browser,
        user_id=request.user.pk,
        authority=authority().hex(),
    )


def _may_see(request: HttpRequest, answer: Answer) -> bool:
    """Only the same browser may. A page also needs its sign-in to be alive, and all rights and masks as they were."""
    if any(request.COOKIES.get(name, "") not in values for name, values in answer.browser.items()):
        return False
    if not answer.body:
        return True
    later = HttpRequest()
    later.session = import_module(settings.SESSION_ENGINE).SessionStore(answer.browser[settings.SESSION_COOKIE_NAME][1])
    return auth.get_user(later).pk == answer.user_id and authority().hex() == answer.authority


def _replayed(answer: Answer) -> HttpResponse:
    response = HttpResponseRedirect(answer.headers["Location"]) if "Location" in answer.headers else HttpResponse()
    response.status_code, response.content = answer.status, answer.body.encode("latin-1")
    for name, value in answer.headers.items():
        response[name] = value
    for cookie in answer.set_cookies:
        response.cookies.load(cookie)
    return response
