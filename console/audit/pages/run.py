"""One run as an auditor sees it, erased or not: its trail, each execution's authority, and its erasure."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from console.audit.authority import authority_of, endings
from console.audit.verifying import problem_of
from console.data import erasing, retention
from console.data.copies import conversations_reached
from people import chain
from people.models import AdminEvent
from people.refusals import Conflict, Invalid, NotFound
from people.roles import Role
from people.signin import actor_of
from runs.journal import Type
from runs.journal.walking import walk
from runs.models import Run
from runs.reading.standing import requests_of
from sayso.words import counted

_EVENTS_A_PAGE = 100
_RUNS_LISTED = 20


@require_http_methods(["GET", "HEAD", "POST"])
def trail(request: HttpRequest, run_id: str) -> HttpResponse:
    actor = actor_of(request)
    actor.require(Role.ADMIN, "audit or erase a run")
    run, refusal = erasing.find_any_run(run_id), None
    if request.method == "POST":
        try:
            if not request.POST.get("sure"):
                raise Invalid("Nothing was erased. Tick the box to say that you mean it.")
            done = erasing.erase(actor, run.id, request.POST.get("reference", ""))
            also = f", with {counted(len(done.copies), 'other')} that held a copy" if done.copies else ""
            messages.success(request, f"The conversation is erased{also}." if done.runs else "It was erased already.")
            return redirect("audit_run", run.id)
        except (Conflict, Invalid) as error:
            refusal = error
    conversation = erasing.runs_of(run.conversation)
    erasures = AdminEvent.objects.filter(type=erasing.ERASED, subject=run.conversation)
    erasure = erasures.first() if run.erased_at else None
    kept, reached = retention.periods(), conversations_reached(run.conversation)
    left = erasing.runs_of(*reached).filter(erased_at=None)
    copies = left.filter(id=F("conversation")).exclude(id=run.conversation).select_related("requester")
    context = {
        "run": run,
        "altered": next(problem_of(*batch[0]) for batch in walk(Run.objects.filter(id=run.id))),
        "page": Paginator(run.events.defer("payload").order_by("seq"), _EVENTS_A_PAGE).get_page(
            request.GET.get("page")
        ),
        "runs": conversation[:_RUNS_LISTED],
        "requests": requests_of([run, *conversation[:_RUNS_LISTED]]),
        "run_count": conversation.count(),
        "copies": [(copy, reached[copy.id]) for copy in copies[:_RUNS_LISTED]],
        "copy_count": copies.count(),
        "left_count": left.count(),
        "obstacle": erasing.obstacle(*reached),
        "erasure": erasure,
        "why": chain.details(erasure) if erasure else {},
        "kept": retention.in_words(retention.period_of(list(conversation.only("agent", "parent_id")), kept)),
        "problem": refusal and str(refusal),
        "reference": request.POST.get("reference", ""),
    }
    return render(request, "audit/run.html", context, status=refusal.status if refusal else 200)


@require_safe
def execution(request: HttpRequest, run_id: str, seq: int) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "audit an execution")
    run = erasing.find_any_run(run_id)
    if (intent := run.events.filter(seq=seq, type=Type.INTENDED).first()) is None:
        raise NotFound("That event of the run is not an execution.")
    context = {"run": run, "event": intent, "authority": authority_of(intent), "ending": endings([intent])[run.id, seq]}
    return render(request, "audit/execution.html", context)
