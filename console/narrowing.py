"""The strip above a list that says which team it is narrowed to, and the form that chooses another."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods

from approvals.selectors.listing import counts_for
from people import narrowing
from people.signin import actor_of


def strip(request: HttpRequest) -> dict[str, Any] | None:
    """Return the context of `console/teams.html`, or None unless this page is a list and there is a choice."""
    actor, viewer = actor_of(request), narrowing.viewer_in_use(request)
    if viewer is None or not (teams := narrowing.choices(actor)):
        return None
    elsewhere = counts_for(request, actor).mine - counts_for(request, viewer).mine if viewer.narrowed_to else 0
    # A place in the list, or one agent's share of it, would mean nothing under another team.
    query = request.GET.copy()
    for name in ("page", "cursor", "open", *narrowing.POINTING):
        query.pop(name, None)
    here = f"{request.path}?{query.urlencode()}" if query else request.path
    return {"teams": teams, "chosen": viewer.narrowed_to, "elsewhere": max(0, elsewhere), "next": here}


@require_http_methods(["GET", "HEAD", "POST"])
def narrow(request: HttpRequest) -> HttpResponse:
    """Narrow this browser's lists to one team or to none, or answer the strip's poll for what waits elsewhere."""
    if request.method == "POST":
        narrowing.choose(request, request.POST.get("team", ""))
        onward = request.POST.get("next", "")
        is_ours = onward.startswith("/") and onward.isprintable() and url_has_allowed_host_and_scheme(onward, None)
        return redirect(onward if is_ours else reverse("overview"))
    if not request.headers.get("HX-Request"):
        return redirect("overview")
    narrowing.viewer_of(request)
    return render(request, "console/teams.html#elsewhere")
