"""Adding one person, and changing them."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from people import accounts
from people.models import Group, User
from people.pages.forms import edit_page, form_page, posted, role_ticks, ticks
from people.proxy import public_link
from people.refusals import Conflict, NotFound
from people.roles import Role
from people.signin import actor_of, identities, passwords, totp


class Person(forms.Form):
    email = forms.EmailField(label="Email address", required=False, help_text="For notifications and reset links.")
    roles = role_ticks(
        "Roles",
        "A requester starts runs, a viewer sees everything, an approver decides, an operator steers runs, "
        "and an admin does all that and manages Sayso.",
    )
    subject = forms.CharField(
        label="Subject at the provider",
        required=False,
        help_text="The `sub` claim of whoever may sign in to this account. A verified email address fills it in.",
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["groups"] = ticks("Groups", Group.objects.order_by("name").values_list("name", flat=True))
        self.order_fields(["name", "email", "roles", "groups"])
        if not settings.SAYSO_OIDC:
            del self.fields["subject"]


class NewPerson(Person):
    name = forms.CharField(label="Username", help_text="It cannot be changed, since the records name them by it.")


def add(request: HttpRequest) -> HttpResponse:
    (actor := actor_of(request)).require(Role.ADMIN, "add people")

    @transaction.atomic
    def act(name: str, email: str, roles: list[str], groups: list[str], subject: str = "") -> HttpResponse:
        user = accounts.add_user(actor, name, roles=roles, groups=groups, email=email)
        if not subject:
            return _password_link(request, user, f"{user.username} is added")
        identities.link(actor, user.username, subject)
        messages.success(request, f"{user.username} is added, and can sign in through the provider.")
        return redirect("person", user.pk)

    words = {"title": "Add a person", "button": "Add this person", "back": "people"}
    return form_page(request, "people/form.html", NewPerson(posted(request)), act, **words)


def show(request: HttpRequest, user_id: int) -> HttpResponse:
    actor, user = actor_of(request), _person(request, user_id)

    def stored() -> dict[str, Any]:
        user.refresh_from_db()
        groups = sorted(user.as_actor().groups)
        return {"email": user.email, "roles": user.roles, "groups": groups, "subject": user.sso_subject}

    def act(email: str, roles: list[str], groups: list[str], subject: str | None = None) -> HttpResponse:
        accounts.set_email(actor, user.username, email)
        if subject is not None and subject != user.sso_subject:
            identities.link(actor, user.username, subject)
        changed = accounts.set_user(actor, user.username, roles=roles, groups=groups)
        messages.success(request, f"The changes to {user.username} are saved.")
        stepped_down = user.pk == actor.user_id and Role.ADMIN not in changed.roles
        return redirect("account") if stepped_down else redirect("person", user.pk)

    context = {
        "person": user,
        "tokens": user.tokens.filter(revoked_at=None).order_by("-id"),
        "sso": settings.SAYSO_OIDC,
    }
    return edit_page(request, "people/person.html", Person, stored, act, **context)


@require_POST
def change_access(request: HttpRequest, user_id: int, change: str) -> HttpResponse:
    actor, user = actor_of(request), _person(request, user_id)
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
            case _:
                raise NotFound("There is nothing at this address.")
    except Conflict as refusal:
        messages.error(request, str(refusal))
    return redirect("person", user.pk)


def _person(request: HttpRequest, user_id: int) -> User:
    actor_of(request).require(Role.ADMIN, "manage people")
    return get_object_or_404(User, pk=user_id)


def _password_link(request: HttpRequest, user: User, title: str) -> HttpResponse:
    link = public_link(request, passwords.reset_path(actor_of(request), user.username))
    context = {"title": title, "person": user, "link": link, "sso": settings.SAYSO_OIDC}
    return render(request, "people/password_link.html", context)
