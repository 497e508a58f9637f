"""The list of people, and the rules for signing in."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from people.models import User
from people.pages.forms import edit_page, role_ticks
from people.proxy import public_link
from people.roles import Role
from people.signin import actor_of, passwords, totp


class Rules(forms.Form):
    roles = role_ticks(
        "Require an authenticator app of everyone who is",
        "They set one up before they see another page. An admin has every role. "
        "Single sign-on is exempt, since the provider asks for its own second factor.",
    )


def everyone(request: HttpRequest) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "manage people")
    people = User.objects.order_by("-is_active", "username").select_related("authenticator").prefetch_related("groups")
    if wanted := "".join(filter(str.isprintable, request.GET.get("q", "")[:254])).strip():
        named = Q(username__icontains=wanted) | Q(email__icontains=wanted) | Q(roles__icontains=f'"{wanted}"')
        people = people.filter(named | Q(pk__in=User.objects.filter(groups__name=wanted.lower())))
    page = Paginator(people, 50).get_page(request.GET.get("page"))
    return render(request, "people/list.html", {"page": page, "q": wanted, "tab": "people"})


def rules(request: HttpRequest) -> HttpResponse:
    (actor := actor_of(request)).require(Role.ADMIN, "set the rules for signing in")

    def act(roles: list[str]) -> HttpResponse:
        totp.require(actor, roles)
        messages.success(request, "The rule is saved, and holds from now on.")
        return redirect("sign_in_rules")

    context = {
        "tab": "rules",
        "hours": settings.SESSION_COOKIE_AGE / 3600,
        "can_mail": passwords.can_mail(),
        "sso": settings.SAYSO_OIDC,
        "callback": public_link(request, reverse("sso_callback")),
    }
    return edit_page(request, "people/rules.html", Rules, lambda: {"roles": totp.required_roles()}, act, **context)
