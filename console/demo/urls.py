"""The console's routes, the demo's first page, and the page that shows what the agents did to the shop."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from approvals.models import ApprovalState
from console import urls
from console.demo import back_office, chat, inboxes, shop
from console.urls import handler400, handler404, handler500
from people.accounts import find_user
from runs import signals
from runs.control import signalling
from runs.models import Run
from runs.states import Wait

__all__ = ["handler400", "handler404", "handler500", "urlpatterns"]


@require_safe
def tour(request: HttpRequest) -> HttpResponse:
    return render(request, "console/tour.html")


@require_safe
def sample(request: HttpRequest, name: str) -> HttpResponse:
    """Lead to what a sample run waits for, or else to the run."""
    if (run := Run.objects.filter(labels__sample=name).order_by("id").first()) is None:
        messages.info(
            request, "This demo has no such sample. Delete its data folder and start it again to get them all."
        )
        return redirect("tour")
    if approval := run.approvals.filter(state=ApprovalState.PENDING).order_by("id").first():
        return redirect("batch", approval.batch) if approval.batch else redirect("approval", approval.id)
    return redirect("undo_run" if name == "undo" else "run", run.id)


@require_safe
def shop_page(request: HttpRequest) -> HttpResponse:
    refunds = [each for each in shop.refunds() if each["order_id"] in shop.ORDER_IDS]
    records = {"orders": shop.orders(), "refunds": refunds, "emails": shop.emails(), "parcels": shop.parcels()}
    office = {"credits": shop.credits(), "supplies": shop.supplies(), "terms": shop.terms(), "returns": _returns()}
    received = {name: list(messages) for name, messages in inboxes.received.items()}
    return render(request, "console/shop.html", records | office | received)


def _returns() -> dict[str, str]:
    """Return the key that each run of `take_back` waits for, by the run's id."""
    waiting = Run.objects.filter(agent=back_office.take_back.name, reason=Wait.SIGNAL)
    return {run.id: began.data["key"] for run in waiting if (began := signals.present_wait(run))}


@require_POST
def scan(request: HttpRequest, run_id: str) -> HttpResponse:
    """Do what the warehouse's own system would: tell Sayso that a parcel has come."""
    run = get_object_or_404(Run, id=run_id)
    if key := _returns().get(run.id):
        signalling.send(find_user("help-desk").as_actor(), run.agent, key, idempotency_key=run.id)
    return redirect("run", run.id)


urlpatterns = [
    *urls.urlpatterns,
    path("demo/", tour, name="tour"),
    path("demo/<slug:name>/", sample, name="sample"),
    path("shop/", shop_page),
    path("shop/scan/<slug:run_id>/", scan, name="scan_parcel"),
    path("shop/chat.js", chat.page_file, {"name": "chat.js", "media_type": "text/javascript"}),
    path("shop/chat.css", chat.page_file, {"name": "chat.css", "media_type": "text/css"}),
    path("shop/chat-token", chat.chat_token),
    path(f"{inboxes.ROUTE}chat/", inboxes.chat),
    path(f"{inboxes.ROUTE}webhook/", inboxes.webhook),
]
