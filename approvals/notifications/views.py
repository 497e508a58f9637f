"""The pages of destinations and their deliveries."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.messages import success
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals.models import ALL_TEAMS, Channel, DeliveryState, Destination
from approvals.notifications import destinations, outbox, sender
from approvals.notifications.channels import mail, slack
from approvals.notifications.channels.common import address_of
from approvals.notifications.messages import headline, link
from approvals.notifications.outbox import FOR_WEBHOOKS
from people.forms import edit_page
from people.models import AgentTeam, Group, User
from people.roles import Role
from people.signin import actor_of
from sayso.exceptions import Invalid, Tampered

FORMS = {
    Channel.CHAT: (
        "Add a chat",
        "Apprise URL",
        "Slack, Teams, ntfy, Discord and many more, as in slack://TOKEN/CHANNEL or ntfys://HOST/TOPIC. "
        "It is stored encrypted and never shown again.",
    ),
    Channel.MAIL: ("Add a mail address", "Email address", "A shared mailbox, a list, or a person's second address."),
    Channel.WEBHOOK: (
        "Add a webhook",
        "URL",
        "It gets a signed POST for each event. The URL is stored encrypted, and only its host is shown again.",
    ),
}


class NameForm(forms.Form):
    name = forms.CharField(
        required=False,
        max_length=destinations.LONGEST_NAME,
        help_text="What it is for, such as “Billing sync”. It is shown in lists and in the audit trail.",
    )


def _shared_audiences(also: str = "") -> list[tuple[str, str]]:
    """Return the choices for a destination that is no person's or group's. `also` is a team to offer in any case."""
    named = AgentTeam.objects.filter(team__in=Group.objects.values("name")).values_list("team", flat=True)
    if not (teams := sorted({*named, also} - {""})):
        return [("", "Everything")]
    each = [(f"team:{team}", f"Everything of the team {team}") for team in teams]
    return [("", "Everything of the agents that have no team"), *each, (ALL_TEAMS, "Everything, of every team too")]


class DestinationForm(NameForm):
    target = forms.CharField(widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false", "class": "mono"}))
    audience = forms.ChoiceField(
        label="Whose notifications",
        required=False,
        help_text="A person or a group hears only of what is theirs to decide or to look after.",
    )
    with_summary = forms.BooleanField(
        label="Include each approval's summary",
        required=False,
        help_text="Such as “Refund $480.00 to Ana Ruiz”. It leaves Sayso, and anyone who reads there will see it.",
    )
    events = forms.MultipleChoiceField(
        choices=[(topic.value, topic.value) for topic in FOR_WEBHOOKS],
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )

    def __init__(self, channel: Channel, data: Any = None) -> None:
        super().__init__(data)
        _, self.fields["target"].label, self.fields["target"].help_text = FORMS[channel]
        groups = Group.objects.order_by("name").values_list("name", flat=True)
        people = User.objects.filter(is_active=True).order_by("username").values_list("username", flat=True)
        self.fields["audience"].choices = [  # type: ignore[attr-defined]
            *_shared_audiences(),
            ("Groups", [(f"group:{name}", name) for name in groups]),
            ("People", [(f"user:{name}", name) for name in people]),
        ]
        del self.fields["with_summary" if channel is Channel.WEBHOOK else "events"]


@require_http_methods(["GET", "POST"])
def add(request: HttpRequest, channel: Channel) -> HttpResponse:
    actor = actor_of(request)
    actor.require(Role.ADMIN, "add a destination")
    form = DestinationForm(channel, request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            destination, address = destinations.add(actor, channel, **form.cleaned_data)
        except Invalid as error:
            form.add_error("name" if "name" in error.problems else "target", str(error))
        else:
            if address.secret:  # Shown in this answer alone: a redirect would have to keep it in a cookie.
                return render(request, "notifications/secret.html", {"destination": destination, "address": address})
            messages.success(request, "Added. Send a test to see that it arrives.")
            return redirect(destination)
    context = {"form": form, "title": FORMS[channel][0]}
    return render(request, "notifications/add.html", context, status=422 if form.is_bound else 200)


@dataclass(frozen=True)
class DestinationRow:
    destination: Destination
    shown: str
    carries: str

    @property
    def title(self) -> str:
        """A mail address or a Slack account is shown whole, and so needs no name."""
        is_known_by_address = self.destination.channel in (Channel.MAIL, Channel.SLACK) and not self.destination.name
        return self.shown if is_known_by_address else self.destination.title


@require_safe
def all_destinations(request: HttpRequest) -> HttpResponse:
    """List every destination, for admins."""
    actor_of(request).require(Role.ADMIN, "see or change where notifications go")
    rows = sorted(_rows(destinations.existing()), key=lambda row: not (row.destination.on and row.destination.error))
    unmailed = User.objects.filter(is_active=True, email="").order_by("username")
    reached = {row.destination.audience for row in rows if row.destination.channel != Channel.SLACK}
    context = {
        "added": [row for row in rows if not row.destination.of_account],
        "accounts": [row for row in rows if row.destination.of_account],
        "has_teams": bool(actor_of(request).teams),
        "mail_is_set_up": mail.is_set_up(),
        "unreached": [user for user in unmailed if f"user:{user.username}" not in reached and _may_decide(user)],
    }
    return render(request, "notifications/everyones.html", context)


@require_safe
def my_destinations(request: HttpRequest) -> HttpResponse:
    """List the destinations that reach the person who is signed in."""
    actor = actor_of(request)
    shared = destinations.existing().filter(
        audience__in=[f"{kind}:{group}" for kind in ("group", "team") for group in actor.groups]
    )
    context = {
        "rows": _rows(destinations.existing().filter(audience=f"user:{actor.name}")),
        "shared": [each for each in shared if each.on],
        "mail_is_set_up": mail.is_set_up(),
    }
    return render(request, "notifications/mine.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def destination(request: HttpRequest, destination_id: str) -> HttpResponse:
    """Show a destination with its deliveries, or rename it."""
    actor = actor_of(request)
    actor.require(Role.ADMIN, "see a destination's deliveries")
    found = destinations.find(actor, destination_id)
    deliveries = found.deliveries.select_related("notice__run", "notice__approval").order_by("-id")
    page = Paginator(deliveries, 25).get_page(request.GET.get("page"))
    unsent = found.deliveries.filter(state__in=[DeliveryState.PENDING, DeliveryState.FAILED]).exclude(error="")
    context: dict[str, Any] = {
        "row": _row(found),
        "page": page,
        "deliveries": [(each, headline(each.notice), link(each.notice, "")) for each in page],
        "unsent": unsent.count(),
        "audiences": [] if found.is_for_people else _shared_audiences(found.team),
    }

    def stored() -> dict[str, Any]:
        return {"name": destinations.find(actor, destination_id).name}

    def rename(name: str) -> HttpResponse:
        success(request, f"It is now called {destinations.rename(actor, destination_id, name).title}.")
        return redirect(found)

    return edit_page(request, "notifications/destination.html", NameForm, stored, rename, **context)


def _rows(found: QuerySet[Destination]) -> list[DestinationRow]:
    if mail.is_set_up():
        destinations.create_account_mailboxes()
    if slack.is_set_up():
        destinations.create_slack_destinations()
    return [_row(each) for each in found if mail.is_set_up() or not each.of_account]


def _row(destination: Destination) -> DestinationRow:
    try:
        shown = address_of(destination).shown
    except Tampered:
        shown = "An address that was altered"
    if destination.channel == Channel.WEBHOOK:
        return DestinationRow(destination, shown, ", ".join(outbox.subscribed(destination)))
    if destination.channel == Channel.SLACK:
        return DestinationRow(destination, shown, "whole approvals, where a policy allows it")
    with_summary = settings.SAYSO_MAIL_SUMMARY if destination.of_account else destination.with_summary
    return DestinationRow(destination, shown, "with summaries" if with_summary else "without summaries")


def _may_decide(user: User) -> bool:
    return not {Role.APPROVER, Role.OPERATOR, Role.ADMIN}.isdisjoint(user.roles)


# The buttons beside a destination.


@require_POST
def send_test(request: HttpRequest, destination_id: str) -> HttpResponse:
    site = settings.SAYSO_PUBLIC_URL or f"{request.scheme}://{request.get_host()}"
    if error := sender.send_test(actor_of(request), destination_id, site):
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
def set_team(request: HttpRequest, destination_id: str) -> HttpResponse:
    destination = destinations.set_team(actor_of(request), destination_id, request.POST.get("audience", ""))
    messages.success(request, f"From now on it hears of {destination.whose}.")
    return redirect(destination)


@require_POST
def retry(request: HttpRequest, destination_id: str) -> HttpResponse:
    count = sender.retry(actor_of(request), destination_id)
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
