"""Answers a scrape. Prometheus comes by IP address, so this goes ahead of the check of the host's name."""

from django.http import HttpRequest, HttpResponse

from console.errors import explain_outage, problem
from console.middleware import View
from people import tokens
from people.refusals import Refusal
from people.roles import Role
from runs.connections import DATABASE_AWAY


def answer_scrapes(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path != "/metrics":
            return get_response(request)
        try:
            response = _scrape(request)
        except Refusal as refusal:
            response = problem(refusal.status, refusal.title, str(refusal))
        except DATABASE_AWAY as error:
            response = problem(503, "Unavailable", explain_outage(error))
        response["Cache-Control"] = "no-store"
        return response

    return middleware


def _scrape(request: HttpRequest) -> HttpResponse:
    from console.metrics.exposition import CONTENT_TYPE, exposition

    if request.method not in ("GET", "HEAD"):
        response = problem(405, "Method not allowed", "This route takes GET.")
        response["Allow"] = "GET, HEAD"
        return response
    scheme, _, secret = request.headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() != "bearer" or (actor := tokens.authenticate(secret)) is None:
        advice = "Send `Authorization: Bearer TOKEN`. `sayso token add USER --role viewer` makes one."
        response = problem(401, "No valid token", advice)
        response["WWW-Authenticate"] = "Bearer"
        return response
    actor.require(Role.VIEWER, "read the metrics")
    return HttpResponse(exposition(actor), content_type=CONTENT_TYPE)
