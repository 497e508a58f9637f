"""The page of the calls that wait out a delay, on which each can be stopped."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals import delays
from people.signin import actor_of
from runs.ids import is_id
from runs.selectors.access import visible_runs
from sayso.exceptions import Conflict, Invalid

PAGE_SIZE = 25
STOPPED = "You stopped the call. It will not run, and the agent is told so."


@require_http_methods(["GET", "HEAD", "POST"])
def delayed(request: HttpRequest) -> HttpResponse:
    """List the delayed calls, the next to start first, or answer the poll for that list, or stop one."""
    if request.method != "POST":
        return _poll_response(request) if "shown" in request.GET else _render_page(request)
    run_id, step = request.POST.get("run", ""), request.POST.get("step", "")
    try:
        delays.stop(actor_of(request), run_id, int(step[:9]) if step.isdecimal() else 0)
    except (Conflict, Invalid) as refusal:
        return _render_page(request, str(refusal), refusal.status)
    messages.success(request, STOPPED)
    return redirect("run", run_id) if "from_run" in request.POST else redirect(request.get_full_path())


def _render_page(request: HttpRequest, problem: str = "", status: int = 200) -> HttpResponse:
    actor = actor_of(request)
    calls = delays.delayed_calls(actor, request.GET.get("run", ""))
    page = Paginator(calls, PAGE_SIZE).get_page(request.GET.get("page"))
    rows = delays.delay_details(actor, page)
    context: dict[str, Any] = {
        "page": page,
        "rows": rows,
        "problem": problem,
        "open_runs": set(
            visible_runs(actor).filter(id__in=[row.call.run_id for row in rows]).values_list("id", flat=True)
        ),
        "shown": ".".join(row.call.id for row in rows),
        "newest": calls.order_by("-id").values_list("id", flat=True).first() or "",
    }
    return render(request, "approvals/delayed.html", context, status=status)


def _poll_response(request: HttpRequest) -> HttpResponse:
    """Say which rows no longer wait and how many are new. The list is not redrawn, so no button moves."""
    calls = delays.delayed_calls(actor_of(request), request.GET.get("run", ""))
    shown, newest = set(filter(is_id, request.GET["shown"].split(".")[:PAGE_SIZE])), request.GET.get("newest", "")
    gone = shown - set(calls.filter(id__in=shown).values_list("id", flat=True))
    new = calls.filter(id__gt=newest if is_id(newest) else "").count()
    return render(request, "approvals/delayed.html#news", {"gone": gone, "new": new})
