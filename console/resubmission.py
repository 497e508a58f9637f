"""Makes every form of the console act once, however often it is sent.

A row is inserted before its view runs, so of several copies that arrive together exactly one is let through. The answer
is encrypted under a key made from the form's own token, which only the browser has. So neither the database nor a
backup can give it up, even to someone who holds the installation's keys.
"""

import hashlib
import json
import secrets
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.core.files.uploadedfile import UploadedFile
from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import is_valid_path
from django.utils.deprecation import MiddlewareMixin

from people.admin_chain import authority
from people.keys import keyring
from people.models import Submission
from runs import clock, faults
from runs.database import DATABASE_AWAY, share_connection
from sayso.crypto import Cipher

KEEP_ANSWERS = timedelta(minutes=10)
WAIT_SECONDS = 30
"""How long after a form arrived its copies go on waiting for its answer."""
_MASKED_TOKEN_LENGTH = 64


@dataclass(frozen=True)
class StoredResponse:
    """A response, and what decides whether it may be shown again."""

    status: int
    headers: dict[str, str]
    set_cookies: list[str]
    body: str
    """Its bytes, read as Latin-1."""
    browser: dict[str, list[str]]
    """The browser's sign-in and CSRF cookies, each as it was before the answer and after it."""
    user_id: int | None
    authority: str


class SentForm:
    """One form as it was sent: the page that it was drawn on, its address and everything in it.

    Django masks the CSRF token afresh for each page, so the token tells one drawing of a form from the next.
    """

    def __init__(self, request: HttpRequest) -> None:
        files = [(name, _digest_of(file)) for name, uploads in request.FILES.lists() for file in uploads]
        content = json.dumps([request.get_full_path(), sorted(request.POST.lists()), files])
        self._key = keyring().mac("form", content).hex()
        self._cipher = Cipher(keyring().mac("answer to form", content))
        self._row = Submission.objects.filter(key=self._key)

    @staticmethod
    def is_in(request: HttpRequest) -> bool:
        """Return whether the request came from a page's form. A script that sends the bare CSRF cookie has no page."""
        if request.method != "POST" or request.path.startswith(("/api/", "/slack/")):
            return False
        return len(request.POST.get("csrfmiddlewaretoken", "")) == _MASKED_TOKEN_LENGTH

    def claim(self) -> Submission | None:
        """Return None if the caller is the one to act. Otherwise wait for whoever is, and return their row."""
        while True:
            row, is_first = Submission.objects.get_or_create(key=self._key, defaults={"sent_at": clock.now()})
            if is_first:
                return None
            if row.finished or row.sent_at < clock.after(-WAIT_SECONDS):
                return row
            share_connection()
            time.sleep(0.05)

    def release(self) -> None:
        """Forget a form that changed nothing, so that it can be sent again."""
        self._row.delete()

    def finish(self, answer: StoredResponse) -> None:
        """Store the answer. A page that was being drawn during an erasure is left out, as it may show erased text."""
        sealed = self._cipher.seal(zlib.compress(json.dumps(asdict(answer)).encode()), self._key)
        if not (self._row.filter(erased=False) if answer.body else self._row).update(finished=True, answer=sealed):
            self._row.update(finished=True)

    def answer_in(self, row: Submission) -> StoredResponse | None:
        if row.answer is None or row.sent_at < clock.now() - KEEP_ANSWERS:
            return None
        return StoredResponse(**json.loads(zlib.decompress(self._cipher.open(bytes(row.answer), self._key))))


def erase_answers() -> None:
    """Delete every stored answer, since nobody can tell which of them show a conversation that is being erased."""
    Submission.objects.filter(erased=False).update(answer=None, erased=True)


def forget_old() -> None:
    """Delete old submissions and old answers.

    A row outlasts its answer, for as long as any sign-in: the next changes the CSRF secret, and voids the form.
    """
    Submission.objects.filter(sent_at__lt=clock.after(-settings.SESSION_COOKIE_AGE)).delete()
    Submission.objects.filter(answer__isnull=False, sent_at__lt=clock.now() - KEEP_ANSWERS).update(answer=None)


def _digest_of(file: "UploadedFile[bytes]") -> str:
    digest = hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


# Lets the first copy of a form through to its view, and gives every later copy the first one's answer.

LAST_SENT_COOKIE = "sayso_sent"
"""Changes whenever a form has acted. `{% csrf_token %}` uses it to keep Back from filling that form in again."""


@dataclass
class _SubmissionState:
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
        state = request.form_submission = _SubmissionState(earlier=form.claim())  # type: ignore[attr-defined]
        if state.earlier:
            answer = form.answer_in(state.earlier)
            return _replayed(answer) if answer and _may_see(request, answer) else self.get_response(request)
        faults.point("form:claimed")
        with connection.execute_wrapper(state.watch):
            response = self.get_response(request)
        with suppress(*DATABASE_AWAY):  # The person must still be told what happened. The claim keeps copies out.
            if state.reached_view and isinstance(response, HttpResponse) and _may_have_acted(request, response):
                if state.wrote or "Location" in response:  # A page that only asks for confirmation has done neither.
                    _mark_as_sent(response)
                faults.point("form:answered")
                form.finish(_recorded(request, response))
            else:
                form.release()
        return response


class StopRepeatedForm(MiddlewareMixin):
    """Keeps a copy whose first answer cannot be replayed from its view. It must be the last middleware."""

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        state: _SubmissionState | None = getattr(request, "form_submission", None)
        if state and (earlier := state.earlier):
            context = {"earlier": earlier, "back": f"/{request.path.split('/')[1]}/"}
            return render(request, "console/sent.html", context, status=200 if earlier.finished else 409)
        if state:
            state.reached_view = True
        return None


def _is_repeatable(request: HttpRequest) -> bool:
    match = is_valid_path(request.path_info)
    return not match or getattr(match.func, "repeatable", False)


def _may_have_acted(request: HttpRequest, response: HttpResponse) -> bool:
    """Return whether a form may have changed anything.

    A refusal changed nothing, and nor did a form that came back to a stranger. A server error may have.
    """
    if 400 <= response.status_code < 500:
        return False
    return "Location" in response or request.user.is_authenticated


def _mark_as_sent(response: HttpResponse) -> None:
    secure = settings.SESSION_COOKIE_SECURE
    response.set_cookie(LAST_SENT_COOKIE, secrets.token_hex(4), secure=secure, httponly=True, samesite="Lax")


def _recorded(request: HttpRequest, response: HttpResponse) -> StoredResponse:
    browser = {}
    for name in (settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME):
        before = request.COOKIES.get(name, "")
        browser[name] = [before, response.cookies[name].value if name in response.cookies else before]
    return StoredResponse(
        status=response.status_code,
        headers=dict(response.headers),
        set_cookies=[cookie.OutputString() for cookie in response.cookies.values()],
        body=response.content.decode("latin-1"),
        browser=browser,
        user_id=request.user.pk,
        authority=authority().hex(),
    )


def _may_see(request: HttpRequest, answer: StoredResponse) -> bool:
    """Return whether a stored response may be replayed to this request.

    Only the same browser may. A page also needs its sign-in to be alive, and all rights and masks as they were.
    """
    if any(request.COOKIES.get(name, "") not in values for name, values in answer.browser.items()):
        return False
    if not answer.body:
        return True
    later = HttpRequest()
    later.session = import_module(settings.SESSION_ENGINE).SessionStore(answer.browser[settings.SESSION_COOKIE_NAME][1])
    return auth.get_user(later).pk == answer.user_id and authority().hex() == answer.authority


def _replayed(answer: StoredResponse) -> HttpResponse:
    response = HttpResponseRedirect(answer.headers["Location"]) if "Location" in answer.headers else HttpResponse()
    response.status_code, response.content = answer.status, answer.body.encode("latin-1")
    for name, value in answer.headers.items():
        response[name] = value
    for cookie in answer.set_cookies:
        response.cookies.load(cookie)
    return response
