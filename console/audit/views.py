"""The audit pages: search, one run's trail, people's rights, exports and seals, and retention."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.contrib import messages
from django.core.handlers.asgi import ASGIRequest
from django.core.paginator import Paginator
from django.db.models import F
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals.audit import findings, seals
from approvals.audit.export import FORMATS, Export, signed
from approvals.audit.findings import authority_of, endings
from approvals.audit.rights import rights_at
from approvals.audit.search import KINDS, Search, TimeRange
from approvals.audit.verify import problem_of
from approvals.grants.selectors import grants_behind
from approvals.notifications import destinations
from approvals.notifications.outbox import Topic, takes
from approvals.policies import store
from console.operations import retention
from console.operations.erasure import conversations_reached, erase, find_any_run, runs_of, why_not_erasable
from people import admin_chain
from people.admin_chain import ERASED, admin_change
from people.forms import merge, opened_with
from people.models import AdminEvent, User
from people.roles import Actor, Role
from people.signin import actor_of
from runs import clock
from runs.database import share_connection
from runs.journal import Type
from runs.journal.walking import walk
from runs.models import PublishedAgent, PublishedTool, Run
from runs.selectors.status import requests_of
from runs.views.base import is_put_off
from sayso.exceptions import Conflict, Invalid, NotFound, Tampered
from sayso.text import counted

_FIELDS = ("kind", "person", "tool", "agent", "since", "until")


@require_safe
def search(request: HttpRequest) -> HttpResponse:
    """Search the decisions, the executions and the admin chain."""
    actor_of(request).require(Role.AUDITOR, "search the audit trail")
    asked = {name: request.GET.get(name, "").strip()[:200] for name in _FIELDS}
    agents = list(PublishedAgent.objects.order_by("name").values_list("name", flat=True))
    tools = list(PublishedTool.objects.order_by("name").values_list("name", flat=True))
    context: dict[str, Any] = {
        "asked": asked,
        "is_filtered": any(asked.values()),
        "kinds": KINDS,
        "names": {
            "person": User.objects.order_by("username").values_list("username", flat=True)[:1000],
            "tool": tools,
            "agent": agents,
        },
    }
    try:
        wanted = Search(
            kind=asked["kind"].lower(),
            person=asked["person"].lower(),
            tool=_match_case(asked["tool"], tools),
            agent=_match_case(asked["agent"], agents),
            span=TimeRange.read(asked["since"], asked["until"]),
        )
        events, cursor = wanted.page(request.GET.get("cursor", ""))
    except Invalid as problem:
        return render(request, "audit/search.html", context | {"problem": str(problem)}, status=problem.status)
    return render(request, "audit/search.html", context | {"findings": findings.describe(events), "cursor": cursor})


def _match_case(name: str, known: list[str]) -> str:
    """Return a typed name in the letter case of a known one that matches it, if any does.

    Any name may be searched for, since a tool that is long gone is still in the record.
    """
    return name if name in known else next((each for each in known if each.lower() == name.lower()), name)


_EVENTS_A_PAGE = 100
_RUNS_LISTED = 20


@require_http_methods(["GET", "HEAD", "POST"])
def trail(request: HttpRequest, run_id: str) -> HttpResponse:
    """Show a run's audit trail, erased or not, or erase its conversation."""
    actor = actor_of(request)
    actor.require(Role.AUDITOR, "audit a run")
    if request.method == "POST":
        actor.require(Role.ADMIN, "erase a conversation")
    run, refusal = find_any_run(run_id), None
    if request.method == "POST":
        try:
            if not request.POST.get("sure"):
                raise Invalid("Nothing was erased. Tick the box to say that you mean it.")
            done = erase(actor, run.id, request.POST.get("reference", ""))
            also = f", with {counted(len(done.copies), 'other')} that held a copy" if done.copies else ""
            messages.success(request, f"The conversation is erased{also}." if done.runs else "It was erased already.")
            return redirect("audit_run", run.id)
        except (Conflict, Invalid) as error:
            refusal = error
    conversation = runs_of(run.conversation)
    erasures = AdminEvent.objects.filter(type=ERASED, subject=run.conversation)
    erasure = erasures.first() if run.erased_at else None
    kept, reached = retention.periods(), conversations_reached(run.conversation)
    left = runs_of(*reached).filter(erased_at=None)
    copies = left.filter(id=F("conversation")).exclude(id=run.conversation).select_related("requester")
    page = Paginator(run.events.defer("payload").order_by("seq"), _EVENTS_A_PAGE).get_page(request.GET.get("page"))
    granted = grants_behind(run, page)
    context = {
        "run": run,
        "is_put_off": (put_off := is_put_off(request, run.head_seq)),
        "altered": not put_off and next(problem_of(*batch[0]) for batch in walk(Run.objects.filter(id=run.id))),
        "page": page,
        "events": [(event, granted.get(event.seq)) for event in page],
        "runs": conversation[:_RUNS_LISTED],
        "requests": requests_of([run, *conversation[:_RUNS_LISTED]]),
        "run_count": conversation.count(),
        "copies": [(copy, reached[copy.id]) for copy in copies[:_RUNS_LISTED]],
        "copy_count": copies.count(),
        "left_count": left.count(),
        "obstacle": why_not_erasable(*reached),
        "erasure": erasure,
        "why": admin_chain.details(erasure) if erasure else {},
        "kept": retention.in_words(retention.period_of(list(conversation.only("agent", "parent_id")), kept)),
        "problem": refusal and str(refusal),
        "reference": request.POST.get("reference", ""),
    }
    return render(request, "audit/run.html", context, status=refusal.status if refusal else 200)


@require_safe
def execution(request: HttpRequest, run_id: str, seq: int) -> HttpResponse:
    """Show on whose authority one write was started."""
    actor_of(request).require(Role.AUDITOR, "audit an execution")
    run = find_any_run(run_id)
    if (intent := run.events.filter(seq=seq, type=Type.INTENDED).first()) is None:
        raise NotFound("That event of the run is not an execution.")
    context = {"run": run, "event": intent, "authority": authority_of(intent), "ending": endings([intent])[run.id, seq]}
    return render(request, "audit/execution.html", context)


@require_safe
def rights(request: HttpRequest) -> HttpResponse:
    """Show who had which roles, groups and tokens at a time."""
    actor, asked = actor_of(request), {name: request.GET.get(name, "").strip()[:200] for name in ("until", "q")}
    try:
        found = rights_at(actor, TimeRange.read("", asked["until"]).until)
    except Invalid as problem:
        return render(request, "audit/rights.html", {"asked": asked, "problem": str(problem)}, status=problem.status)
    people = [each for each in found.people if each.matches(asked["q"].lower())]
    page = Paginator(people, 50).get_page(request.GET.get("page"))
    return render(request, "audit/rights.html", {"asked": asked, "found": found, "page": page})


# Exports and seals.


@require_safe
def evidence(request: HttpRequest) -> HttpResponse:
    """Show what an auditor takes away: the export form, the latest seal and the public key."""
    return _evidence_page(request)


@require_POST
def export(request: HttpRequest) -> HttpResponseBase:
    """Stream a signed export of the record."""
    actor, asked = actor_of(request), request.POST
    try:
        span = TimeRange.read(asked.get("since", ""), asked.get("until", ""))
        if (ending := asked.get("format", "csv")) not in FORMATS:
            raise Invalid(f"The format must be {' or '.join(FORMATS)}.")
    except Invalid as problem:
        return _evidence_page(request, problem)
    return download(request, Export(actor, span, content="content" in asked), ending)


def download(request: HttpRequest, export: Export, ending: str) -> StreamingHttpResponse:
    """Return a response that makes the export a chunk at a time, as fast as its reader takes it."""
    chunks = signed(export.rows(), FORMATS[ending])
    # Under ASGI, Django would read a plain iterator to its end before it sent anything.
    stream = _as_async_stream(chunks) if isinstance(request, ASGIRequest) else chunks
    response = StreamingHttpResponse(stream, content_type=FORMATS[ending].media_type)
    name = f"sayso-audit-{clock.now():%Y-%m-%d}.{ending}"
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    return response


@require_POST
def seal(request: HttpRequest) -> HttpResponse:
    seals.seal(actor_of(request))
    messages.success(request, "The record is sealed. Keep the seal where no admin of Sayso's database can change it.")
    return redirect("audit_evidence")


def _usual_format() -> str:
    """Return JSON Lines if a policy wants signatures, since no other format proves them."""
    with suppress(Tampered):  # The page is needed most when the record has been altered.
        if any(rule.confirm for rule in store.current().rules):
            return "jsonl"
    return "csv"


def _evidence_page(request: HttpRequest, problem: Invalid | None = None) -> HttpResponse:
    actor_of(request).require(Role.AUDITOR, "see exports and seals")
    latest = seals.made().first()
    context = {
        "problem": problem and str(problem),
        "asked": request.POST,
        "format": request.POST.get("format") or _usual_format(),
        "latest": latest,
        "seal": seals.Seal.of(latest).line if latest else "",
        "every": settings.SAYSO_SEAL_SECONDS,
        "receivers": sum(takes(each, Topic.SEALED) for each in destinations.enabled()),
        "key": seals.public_pem().strip(),
    }
    return render(request, "audit/evidence.html", context, status=problem.status if problem else 200)


async def _as_async_stream(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    def take() -> bytes:
        try:
            return next(chunks, b"")
        finally:  # A slow download holds no database connection.
            share_connection()

    while chunk := await sync_to_async(take)():
        yield chunk


# Retention.


@require_http_methods(["GET", "HEAD", "POST"])
def periods(request: HttpRequest) -> HttpResponse:
    """Show or change how long each agent's runs are kept."""
    actor = actor_of(request)
    actor.require(Role.AUDITOR, "see how long runs are kept")
    if request.method != "POST":
        return _retention_page(request)
    actor.require(Role.ADMIN, "change how long runs are kept")
    try:
        return _change_period(request, actor)
    except (Invalid, NotFound) as problem:
        return _retention_page(request, status=422, problem=str(problem), opened=request.POST.get("opened", ""))


def _change_period(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Save a retention period. One that would erase anything at once is stated and confirmed first."""
    asked, kept = request.POST, retention.periods()
    opened, agent = opened_with(request, _in_words(kept)), retention.known_agent(asked.get("agent", ""))
    if "unset" in asked:
        wanted = {name: period for name, period in kept.items() if name != agent}
    else:
        wanted = kept | {agent: retention.read_period(asked.get("period", ""))}
    due = 0 if "sure" in asked else retention.count_due(wanted)
    with admin_change(actor):
        now = _in_words(retention.periods())
        is_conflict = bool(merge(*({agent: each.get(agent)} for each in (opened, _in_words(wanted), now))).conflicts)
        if not (due or is_conflict):
            if "unset" in asked:
                retention.unset_period(actor, agent)
            else:
                retention.set_period(actor, agent, wanted[agent])
            messages.success(request, f"Saved. {retention.sentence(agent, wanted)}")
            return redirect("audit_retention")
    conflict = retention.sentence(agent, retention.periods()) if is_conflict else ""
    stated = retention.sentence(agent, wanted, "would be")
    due = retention.count_due(wanted) if "sure" in asked else due
    return _retention_page(request, status=409 if conflict else 200, stated=stated, due=due, conflict=conflict)


def _retention_page(request: HttpRequest, status: int = 200, **shown: Any) -> HttpResponse:
    kept = _in_words(retention.periods())
    context = {
        "asked": request.POST,
        "opened": json.dumps(kept),
        "periods": [(agent, retention.whose(agent), kept[agent]) for agent in sorted(kept)],
        "has_default": retention.DEFAULT in kept,
        "agents": PublishedAgent.objects.order_by("name").values_list("name", flat=True),
    }
    return render(request, "audit/retention.html", context | shown, status=status)


def _in_words(kept: retention.Periods) -> dict[str, str]:
    return {agent: retention.in_words(period) for agent, period in kept.items()}
