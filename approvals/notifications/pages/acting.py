"""The buttons beside a destination."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from approvals.notifications import deliveries, destinations
from people.signin import actor_of


@require_POST
def test(request: HttpRequest, destination_id: str) -> HttpResponse:
    site = settings.SAYSO_PUBLIC_URL or f"{request.scheme}://{request.get_host()}"
    if error := deliveries.send_test(actor_of(request), destination_id, site):
        messages.error(request, f"The test was not delivered. {error}")
    else:
        messages.success(request, "The test was sent and accepted.")
    return _back(request, destination_id)


@require_POST
def switch(request: HttpRequest, destination_id: str) -> HttpResponse:
    destination = destinations.switch(actor_of(request), destination_id, on=request.POST.get("state") == "on")
    messages.success(request, "Turned on." if destination.on else "Turned off. Nothing is sent there or kept for it.")
    return _back(request, destination_id)


@require_POST
def retry(request: HttpRequest, destination_id: str) -> HttpResponse:
    count = deliveries.retry(actor_of(request), destination_id)
    messages.success(request, f"{count:,} will be tried again." if count else "Nothing is left to try again.")
    return _back(request, destination_id)


@require_POST
def remove(request: HttpRequest, destination_id: str) -> HttpResponse:
    destinations.remove(actor_of(request), destination_id)
    messages.success(request, "Removed, and its address erased.")
    return redirect("notifications")


def _back(request: HttpRequest, destination_id: str) -> HttpResponse:
    if (page := request.POST.get("back")) == "destination":
        return redirect("destination", destination_id)
    return redirect("notifications" if page == "notifications" else "my_notifications")
