"""The form that adds a destination."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals.models import Channel
from approvals.notifications import destinations
from approvals.notifications.topics import FOR_WEBHOOKS
from people.models import Group, User
from people.refusals import Invalid
from people.roles import Role
from people.signin import actor_of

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
            ("", "Everything"),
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
