"""What an auditor takes away: an export, a seal and the public key."""

from collections.abc import AsyncIterator, Iterator

from asgiref.sync import sync_to_async
from django.conf import settings
from django.contrib import messages
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST, require_safe

from approvals.notifications import destinations
from approvals.notifications.topics import Topic, takes
from console.audit import formats, seals, signing
from console.audit.exporting import Export
from console.audit.spans import Span
from people.refusals import Invalid
from people.roles import Role
from people.signin import actor_of
from runs import clock
from runs.connections import share_connection


@require_safe
def evidence(request: HttpRequest) -> HttpResponse:
    return _page(request)


@require_POST
def export(request: HttpRequest) -> HttpResponseBase:
    actor, asked = actor_of(request), request.POST
    try:
        span = Span.read(asked.get("since", ""), asked.get("until", ""))
        if (ending := asked.get("format", "csv")) not in formats.FORMATS:
            raise Invalid(f"The format must be {' or '.join(formats.FORMATS)}.")
    except Invalid as problem:
        return _page(request, problem)
    chunks = formats.signed(Export(actor, span, content="content" in asked).rows(), formats.FORMATS[ending])
    # Under ASGI, Django would read a plain iterator to its end before it sent anything.
    stream = _one_by_one(chunks) if isinstance(request, ASGIRequest) else chunks
    response = StreamingHttpResponse(stream, content_type=formats.FORMATS[ending].media_type)
    name = f"sayso-audit-{clock.now():%Y-%m-%d}.{ending}"
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    return response


@require_POST
def seal(request: HttpRequest) -> HttpResponse:
    seals.seal(actor_of(request))
    messages.success(request, "The record is sealed. Keep the seal where no admin of Sayso's database can change it.")
    return redirect("audit_evidence")


def _page(request: HttpRequest, problem: Invalid | None = None) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "export or seal the record")
    latest = seals.made().first()
    context = {
        "problem": problem and str(problem),
        "asked": request.POST,
        "latest": latest,
        "seal": seals.Seal.of(latest).line if latest else "",
        "every": settings.SAYSO_SEAL_SECONDS,
        "receivers": sum(takes(each, Topic.SEALED) for each in destinations.listening()),
        "key": signing.public_pem().strip(),
    }
    return render(request, "audit/evidence.html", context, status=problem.status if problem else 200)


async def _one_by_one(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    def take() -> bytes:
        try:
            return next(chunks, b"")
        finally:  # A slow download holds no database connection.
            share_connection()

    while chunk := await sync_to_async(take)():
        yield chunk
