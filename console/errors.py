"""The sign-in check for pages, and the error pages, which say what to do next."""

import logging
import sys
from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.core.exceptions import DisallowedHost, RequestDataTooBig
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.middleware.csrf import REASON_BAD_ORIGIN, REASON_NO_CSRF_COOKIE
from django.shortcuts import render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRefresh

from console import rate_limits
from people.roles import Role
from people.signin import actor_of
from runs.database import DATABASE_AWAY, Outage, outage_of
from sayso.exceptions import Refusal
from sayso.files import MAX_FILE_BYTES, MAX_TOTAL_BYTES
from sayso.sizes import MAX_REQUEST_BYTES

log = logging.getLogger(__name__)
TOO_BIG = f"A request may be at most {MAX_REQUEST_BYTES >> 20} MB."
TOO_BIG_WITH_FILES = (
    f"A request may be at most {MAX_REQUEST_BYTES >> 20} MB, besides files of {MAX_FILE_BYTES >> 20} MB each "
    f"and {MAX_TOTAL_BYTES >> 20} MB in all."
)
_API = "/api/"
_LISTS = ("approvals", "runs", "agents")
"""Anyone may open these, so an error on a page below one leads back to it."""


class PageGuard(LoginRequiredMiddleware):
    """Every page needs a sign-in and is kept out of caches. The API checks its own tokens."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *rest: Any) -> HttpResponseBase | None:
        if _is_api(request):
            return None
        try:
            response = super().process_view(request, view, *rest)
        except DATABASE_AWAY as error:
            return no_database(request, error)
        if response is None and getattr(view, "login_required", True):
            rate_limits.vouch_for(request)
        # Otherwise htmx would swap the sign-in page into a corner of this one.
        return HttpResponseClientRefresh() if response and "HX-Request" in request.headers else response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, DATABASE_AWAY):
            return no_database(request, error)
        return _page(request, error.status, error.title, str(error)) if isinstance(error, Refusal) else None

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if response.status_code == 405:
            allowed = response["Allow"]
            if _is_api(request):
                response = problem(405, "Method not allowed", f"This route takes {allowed}.")
            else:
                detail = "This address cannot be used in that way, and nothing was changed. Use the page's own buttons."
                response = _page(request, 405, "Not a page", detail)
            response["Allow"] = allowed
        if getattr(request, "auth", None):
            rate_limits.vouch_for(request)
        add_never_cache_headers(response)
        return response


def problem(status: int, title: str, detail: str, **more: Any) -> HttpResponse:
    """Return an RFC 9457 problem document."""
    body = {"type": "about:blank", "title": title, "status": status, "detail": detail, **more}
    return JsonResponse(body, status=status, content_type="application/problem+json")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        detail = "Sayso does not know itself by this name. Set SAYSO_PUBLIC_URL to the address that people use."
        return bare_error(request.path, 400, "Unknown address", detail)
    if isinstance(exception, RequestDataTooBig):
        return too_large(request.path)
    return bare_error(request.path, 400, "Bad request", "Sayso could not read this request.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _page(request, 404, "Not found", "There is nothing at this address.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Explain why a form failed the CSRF check."""
    title, advice = "This form is out of date", "You may have signed in again since it was opened. Open it afresh."
    if reason == REASON_NO_CSRF_COOKIE:
        title, advice = "A cookie is missing", "Allow cookies for this address, and open the form afresh."
    elif reason.startswith(REASON_BAD_ORIGIN.partition("%")[0]):
        title = "This form came from another address"
        advice = "If you sent it from Sayso's own page, an admin must set SAYSO_PUBLIC_URL to that page's address."
    return _page(request, 403, title, f"Nothing was changed. {advice}")


def too_large(path: str) -> HttpResponse:
    advice = " Report the action again without its `result`." if path.endswith("/result") else ""
    return bare_error(path, 413, "Too large", TOO_BIG + advice)


def server_error(request: HttpRequest) -> HttpResponse:
    if isinstance(error := sys.exception(), DATABASE_AWAY):  # Raised by a middleware, out of `PageGuard`'s sight.
        return no_database(request, error)
    return bare_error(request.path, 500, "Something went wrong", "The fault is Sayso's, and its log has the details.")


def no_database(request: HttpRequest, error: BaseException) -> HttpResponse:
    return bare_error(request.path, 503, "Unavailable", explain_outage(error))


def explain_outage(error: BaseException) -> str:
    """Log why a request could not use the database, and return the explanation for its caller."""
    log.warning("%s A request was refused.", outage := outage_of(error))
    return f"{outage} {outage.advice if outage is Outage.UNREACHABLE else 'Try again once an operator has seen to it.'}"


def _page(request: HttpRequest, status: int, title: str, detail: str) -> HttpResponse:
    if _is_api(request):
        return problem(status, title, detail)
    context = _notice(request.path, status, title, detail)
    came_from = request.headers.get("Referer", "")
    if request.method == "POST" and url_has_allowed_host_and_scheme(came_from, request.get_host()):
        context["back"] = came_from
    run_id = request.resolver_match and request.resolver_match.kwargs.get("run_id")
    if status == 410 and run_id and actor_of(request).has(Role.AUDITOR):
        context["trail"] = reverse("audit_run", args=[run_id])
    return render(request, "console/error.html", context, status=status)


def bare_error(path: str, status: int, title: str, detail: str) -> HttpResponse:
    """Return an error response that needs neither the database nor the request's host."""
    if path.startswith(_API):
        return problem(status, title, detail)
    return HttpResponse(render_to_string("console/error.html", _notice(path, status, title, detail)), status=status)


def _notice(path: str, status: int, title: str, detail: str) -> dict[str, Any]:
    section = next((name for name in _LISTS if path.startswith(f"/{name}/")), "")
    return {"status": status, "title": title, "detail": detail, "section": section}


def _is_api(request: HttpRequest) -> bool:
    return request.path.startswith(_API)
