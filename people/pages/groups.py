"""Groups and their members."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from people import groups
from people.models import Group, User
from people.pages.forms import form_page, posted
from people.refusals import Invalid, NotFound
from people.roles import Role
from people.signin import actor_of


class NewGroup(forms.Form):
    name = forms.CharField(label="New group", help_text="Policies name groups, so none is renamed or deleted.")


class Member(forms.Form):
    username = forms.CharField(label="Add a member", widget=forms.TextInput({"list": "others", "autocomplete": "off"}))
    leaves = forms.BooleanField(required=False, widget=forms.HiddenInput)


def listing(request: HttpRequest) -> HttpResponse:
    (actor := actor_of(request)).require(Role.ADMIN, "manage groups")

    def act(name: str) -> HttpResponse:
        return redirect("group", groups.add_group(actor, name).pk)

    members = Prefetch("members", User.objects.filter(is_active=True).order_by("username"))
    rows = Group.objects.order_by("name").prefetch_related(members)
    return form_page(request, "people/groups.html", NewGroup(posted(request)), act, groups=rows, tab="groups")


def show(request: HttpRequest, group_id: int) -> HttpResponse:
    """One member at a time, so that a stale page cannot undo what a rota did meanwhile."""
    (actor := actor_of(request)).require(Role.ADMIN, "manage groups")
    group = get_object_or_404(Group, pk=group_id)

    def act(username: str, leaves: bool) -> HttpResponse:
        try:
            groups.set_member(actor, group.name, username, belongs=not leaves)
        except NotFound as unknown:
            raise Invalid(str(unknown)) from None
        messages.success(request, f"{username.lower()} is {'no longer' if leaves else 'now'} in {group.name}.")
        return redirect("group", group.pk)

    context = {
        "group": group,
        "members": group.members.order_by("username"),
        "others": User.objects.filter(is_active=True).exclude(groups=group).order_by("username"),
        "is_mapped": settings.SAYSO_OIDC and group.name in settings.SAYSO_OIDC.mapped_groups,
    }
    return form_page(request, "people/group.html", Member(posted(request)), act, **context)
