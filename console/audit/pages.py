"""The audit trail in the browser."""

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from people import chain
from people.models import AdminEvent
from people.roles import Role
from people.signin import actor_of


@require_safe
def audit(request: HttpRequest) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "read the admin chain")
    page = Paginator(AdminEvent.objects.order_by("-seq"), 50).get_page(request.GET.get("page"))
    # A version of the policies has a page of its own.
    events = [
        (event, {k: v for k, v in chain.details(event).items() if v and k not in ("rules", "via")}) for event in page
    ]
    return render(request, "console/audit.html", {"page": page, "events": events})
