"""Everyone's destinations, one's own, and one destination with its deliveries."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.contrib.messages import success
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals.models import Channel, DeliveryState, Destination
from approvals.notifications import destinations, messages, topics
from approvals.notifications.addresses import address_of
from approvals.notifications.channels import mail
from approvals.notifications.pages.adding import NameForm
from people.keys import Tampered
from people.models import User
from people.pages.forms import edit_page
from people.roles import Role
from people.signin import actor_of


@dataclass(frozen=True)
class Row:
    destination: Destination
    shown: str
    carries: str

    @property
    def title(self) -> str:
        """A mail address is shown whole, and so needs no name."""
        is_known_by_address = self.destination.channel == Channel.MAIL and not self.destination.name
        return self.shown if is_known_by_address else self.destination.title


@require_safe
def everyones(request: HttpRequest) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "see or change where notifications go")
    rows = sorted(_rows(destinations.existing()), key=lambda row: not (row.destination.on and row.destination.error))
    unmailed = User.objects.filter(is_active=True, email="").order_by("username")
    reached = {row.destination.audience for row in rows}
    context = {
        "added": [row for row in rows if not row.destination.of_account],
        "accounts": [row for row in rows if row.destination.of_account],
        "mail_is_set_up": mail.is_set_up(),
        "unreached": [user for user in unmailed if f"user:{user.username}" not in reached and _decides(user)],
    }
    return render(request, "notifications/everyones.html", context)


@require_safe
def mine(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    shared = destinations.existing().filter(audience__in=[f"group:{group}" for group in actor.groups])
    context = {
        "rows": _rows(destinations.existing().filter(audience=f"user:{actor.name}")),
        "shared": [each for each in shared if each.on],
        "mail_is_set_up": mail.is_set_up(),
    }
    return render(request, "notifications/mine.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def destination(request: HttpRequest, destination_id: str) -> HttpResponse:
    actor = actor_of(request)
    actor.require(Role.ADMIN, "see a destination's deliveries")
    found = destinations.find(actor, destination_id)
    deliveries = found.deliveries.select_related("notice__run", "notice__approval").order_by("-id")
    page = Paginator(deliveries, 25).get_page(request.GET.get("page"))
    unsent = found.deliveries.filter(state__in=[DeliveryState.PENDING, DeliveryState.FAILED]).exclude(error="")
    context: dict[str, Any] = {
        "row": _row(found),
        "page": page,
        "deliveries": [(each, messages.headline(each.notice), messages.link(each.notice, "")) for each in page],
        "unsent": unsent.count(),
    }

    def stored() -> dict[str, Any]:
        return {"name": destinations.find(actor, destination_id).name}

    def rename(name: str) -> HttpResponse:
        success(request, f"It is now called {destinations.rename(actor, destination_id, name).title}.")
        return redirect(found)

    return edit_page(request, "notifications/destination.html", NameForm, stored, rename, **context)


def _rows(found: QuerySet[Destination]) -> list[Row]:
    if mail.is_set_up():
        destinations.open_account_mailboxes()
    return [_row(each) for each in found if mail.is_set_up() or not each.of_account]


def _row(destination: Destination) -> Row:
    try:
        shown = address_of(destination).shown
    except Tampered:
        shown = "An address that was altered"
    if destination.channel == Channel.WEBHOOK:
        return Row(destination, shown, ", ".join(topics.subscribed(destination)))
    with_summary = settings.SAYSO_MAIL_SUMMARY if destination.of_account else destination.with_summary
    return Row(destination, shown, "with summaries" if with_summary else "without summaries")


def _decides(user: User) -> bool:
    return not {Role.APPROVER, Role.OPERATOR, Role.ADMIN}.isdisjoint(user.roles)
