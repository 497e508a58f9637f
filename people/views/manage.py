"""The admins' views of people and groups."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Prefetch, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from people import accounts
from people.forms import checkboxes, edit_page, form_page, post_data, role_checkboxes
from people.models import Group, User
from people.roles import Role
from people.signin import actor_of, oidc, passkeys, passwords, totp
from people.signin.sessions import public_link
from sayso.exceptions import Conflict, Invalid, NotFound

# The list of people, and the rules for signing in.


class SignInRulesForm(forms.Form):
    roles = role_checkboxes(
        "Require a second factor of everyone who is",
        "They add a passkey or an authenticator app before they see another page. An admin has every role. "
        "Single sign-on is exempt, since the provider asks for its own second factor.",
    )


def list_people(request: HttpRequest) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "manage people")
    people = User.objects.order_by("-is_active", "username").select_related("authenticator")
    people = people.prefetch_related("groups", "passkeys")
    if wanted := "".join(filter(str.isprintable, request.GET.get("q", "")[:254])).strip():
        named = Q(username__icontains=wanted) | Q(email__icontains=wanted) | Q(roles__icontains=f'"{wanted}"')
        people = people.filter(named | Q(pk__in=User.objects.filter(groups__name=wanted.lower())))
    page = Paginator(people, 50).get_page(request.GET.get("page"))
    return render(request, "people/list.html", {"page": page, "q": wanted, "tab": "people"})


def sign_in_rules(request: HttpRequest) -> HttpResponse:
    (actor := actor_of(request)).require(Role.ADMIN, "set the rules for signing in")

    def on_valid(roles: list[str]) -> HttpResponse:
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
    return edit_page(
        request, "people/rules.html", SignInRulesForm, lambda: {"roles": totp.required_roles()}, on_valid, **context
    )


# Adding one person, and changing them.


class PersonForm(forms.Form):
    email = forms.EmailField(label="Email address", required=False, help_text="For notifications and reset links.")
    roles = role_checkboxes(
        "Roles",
        "A requester starts runs, a viewer sees everything, an approver decides, an operator steers runs, "
        "an auditor reads and verifies the whole record of every team and changes nothing, "
        "and an admin does all that and manages Sayso.",
    )
    subject = forms.CharField(
        label="Subject at the provider",
        required=False,
        help_text="The `sub` claim of whoever may sign in to this account. A verified email address fills it in.",
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["groups"] = checkboxes("Groups", Group.objects.order_by("name").values_list("name", flat=True))
        self.order_fields(["name", "email", "roles", "groups"])
        if not settings.SAYSO_OIDC:
            del self.fields["subject"]


class NewPersonForm(PersonForm):
    name = forms.CharField(label="Username", help_text="It cannot be changed, since the records name them by it.")


def add_person(request: HttpRequest) -> HttpResponse:
    (actor := actor_of(request)).require(Role.ADMIN, "add people")

    @transaction.atomic
    def on_valid(name: str, email: str, roles: list[str], groups: list[str], subject: str = "") -> HttpResponse:
        user = accounts.add_user(actor, name, roles=roles, groups=groups, email=email)
        if not subject:
            return _password_link(request, user, f"{user.username} is added")
        oidc.link_identity(actor, user.username, subject)
        messages.success(request, f"{user.username} is added, and can sign in through the provider.")
        return redirect("person", user.pk)

    words = {"title": "Add a person", "button": "Add this person", "back": "people"}
    return form_page(request, "people/form.html", NewPersonForm(post_data(request)), on_valid, **words)


def show_person(request: HttpRequest, user_id: int) -> HttpResponse:
    actor, user = actor_of(request), _find_person(request, user_id)

    def stored() -> dict[str, Any]:
        user.refresh_from_db()
        groups = sorted(user.as_actor().groups)
        return {"email": user.email, "roles": user.roles, "groups": groups, "subject": user.sso_subject}

    def on_valid(email: str, roles: list[str], groups: list[str], subject: str | None = None) -> HttpResponse:
        accounts.set_email(actor, user.username, email)
        if subject is not None and subject != user.sso_subject:
            oidc.link_identity(actor, user.username, subject)
        changed = accounts.set_user(actor, user.username, roles=roles, groups=groups)
        messages.success(request, f"The changes to {user.username} are saved.")
        stepped_down = user.pk == actor.user_id and Role.ADMIN not in changed.roles
        return redirect("account") if stepped_down else redirect("person", user.pk)

    context = {
        "person": user,
        "tokens": user.tokens.filter(revoked_at=None).order_by("-id"),
        "sso": settings.SAYSO_OIDC,
    }
    return edit_page(request, "people/person.html", PersonForm, stored, on_valid, **context)


@require_POST
def change_access(request: HttpRequest, user_id: int, change: str) -> HttpResponse:
    actor, user = actor_of(request), _find_person(request, user_id)
    name = user.username
    try:
        match change:
            case "password-link":
                return _password_link(request, user, f"A new password for {name}")
            case "disable":
                accounts.set_active(actor, name, active=False)
                messages.success(request, f"{name} is disabled. Their sessions and tokens have ended.")
            case "enable":
                accounts.set_active(actor, name, active=True)
                messages.success(request, f"{name} can sign in again.")
            case "sign-out":
                accounts.end_sessions(actor, name)
                messages.success(request, f"{name} is signed out everywhere.")
            case "remove-authenticator":
                totp.remove(actor, name)
                messages.success(request, f"The authenticator app of {name} is removed.")
            case "reset-passkeys":
                passkeys.reset(actor, name)
                messages.success(request, f"The passkeys of {name} are removed, and they are signed out everywhere.")
            case _:
                raise NotFound("There is nothing at this address.")
    except Conflict as refusal:
        messages.error(request, str(refusal))
    return redirect("person", user.pk)


def _find_person(request: HttpRequest, user_id: int) -> User:
    actor_of(request).require(Role.ADMIN, "manage people")
    return get_object_or_404(User, pk=user_id)


def _password_link(request: HttpRequest, user: User, title: str) -> HttpResponse:
    """Make a password reset link, and show it to the admin."""
    link = public_link(request, passwords.reset_path(actor_of(request), user.username))
    context = {"title": title, "person": user, "link": link, "sso": settings.SAYSO_OIDC}
    return render(request, "people/password_link.html", context)


# Groups and their members.


class GroupForm(forms.Form):
    name = forms.CharField(label="New group", help_text="Policies name groups, so none is renamed or deleted.")


class MemberForm(forms.Form):
    username = forms.CharField(label="Add a member", widget=forms.TextInput({"list": "others", "autocomplete": "off"}))
    leaves = forms.BooleanField(required=False, widget=forms.HiddenInput)


def list_groups(request: HttpRequest) -> HttpResponse:
    (actor := actor_of(request)).require(Role.ADMIN, "manage groups")

    def on_valid(name: str) -> HttpResponse:
        return redirect("group", accounts.add_group(actor, name).pk)

    members = Prefetch("members", User.objects.filter(is_active=True).order_by("username"))
    rows = Group.objects.order_by("name").prefetch_related(members)
    return form_page(request, "people/groups.html", GroupForm(post_data(request)), on_valid, groups=rows, tab="groups")


def show_group(request: HttpRequest, group_id: int) -> HttpResponse:
    """Show a group, and add or remove a member. One at a time, so that a stale page cannot undo what a rota did."""
    (actor := actor_of(request)).require(Role.ADMIN, "manage groups")
    group = get_object_or_404(Group, pk=group_id)

    def on_valid(username: str, leaves: bool) -> HttpResponse:
        try:
            accounts.set_member(actor, group.name, username, belongs=not leaves)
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
    return form_page(request, "people/group.html", MemberForm(post_data(request)), on_valid, **context)
