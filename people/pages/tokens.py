"""Making, listing and revoking API tokens."""

import re
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from people import tokens
from people.models import Token, User
from people.numbers import CountField
from people.pages.forms import form_page, posted, role_ticks
from people.roles import Role
from people.signin import actor_of, sessions

_MOST_CHECKED = 200


class NewToken(forms.Form):
    user = forms.ModelChoiceField(
        User.objects.filter(is_active=True).order_by("username"), to_field_name="username", label="Acts as"
    )
    note = forms.CharField(label="What it is for", required=False, max_length=100)
    days = CountField(label="Days until it expires", required=False, initial=90, help_text="Empty for never.")
    roles = role_ticks("Only these roles", "With none ticked, it may do whatever its person may.")
    agents = forms.CharField(label="Only these agents", required=False, help_text="With commas between. Empty for all.")
    new_agents = forms.BooleanField(
        label="Some of these agents are new",
        required=False,
        help_text="Such as an outside agent that has yet to make its first call.",
    )

    def clean(self) -> None:
        self.cleaned_data["agents"] = names = re.findall(r"[^\s,;]+", self.cleaned_data.get("agents", ""))
        if not self.cleaned_data.pop("new_agents"):
            for name, meant in tokens.unseen_agents(names[:_MOST_CHECKED]).items():
                advice = f"Did you mean “{meant}”? If it is" if meant else "Check its spelling. If it is"
                self.add_error(
                    "agents", f"Sayso has seen no agent called “{name[:80]}”. {advice} new, tick the box below."
                )


def listing(request: HttpRequest) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "manage tokens")
    rows = Token.objects.filter(revoked_at=None).select_related("user").order_by("-id")
    page = Paginator(rows, 50).get_page(request.GET.get("page"))
    return render(request, "people/tokens.html", {"page": page, "tab": "tokens"})


def add(request: HttpRequest) -> HttpResponse:
    (actor := actor_of(request)).require(Role.ADMIN, "make tokens")

    def act(user: User, **terms: Any) -> HttpResponse:
        secret = tokens.add_token(actor, user.username, **terms)
        return render(request, "people/new_token.html", {"secret": secret, "person": user})

    form = NewToken(posted(request), initial={"user": request.GET.get("user")})
    return form_page(request, "people/form.html", form, act, title="Make a token", button="Make it", back="tokens")


@require_POST
def revoke(request: HttpRequest, prefix: str) -> HttpResponse:
    messages.success(request, f"The token {tokens.revoke_token(actor_of(request), prefix).prefix} is revoked.")
    return redirect(sessions.destination(request.POST.get("next", "")))
