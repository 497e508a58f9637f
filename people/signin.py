"""Signing in to the console: django-allauth with sign-up closed, and links that work once."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_GET

from people.accounts import set_password
from people.models import User
from people.refusals import Forbidden
from people.roles import Actor


class Adapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def set_password(self, user: User, password: str) -> None:
        user.password = set_password(user.as_actor(), user.username, password).password

    def add_message(self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kw: Any) -> None:
        if "logged_in" not in message_template:
            super().add_message(request, level, message_template, *args, **kw)


class _Links(PasswordResetTokenGenerator):
    """The token covers the user's last sign-in, so using it ends it."""

    key_salt = "people.signin.link"

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        return f"{super()._make_hash_value(user, timestamp)}{user.last_login}"


def link_for(user: User) -> str:
    return reverse("sign_in_link", args=[user.pk, _Links().make_token(user)])


@login_not_required
@require_GET
def follow_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    with transaction.atomic():
        user = User.objects.select_for_update().filter(pk=user_id, is_active=True).first()
        if user is not None and _Links().check_token(user, token):
            login(request, user, backend=settings.AUTHENTICATION_BACKENDS[0])
        elif user is None or request.user != user:
            raise Forbidden("This sign-in link has been used or is more than an hour old. Sign in with your password.")
    return redirect("approvals")


def actor_of(request: HttpRequest) -> Actor:
    """Who is behind a page request or an API request."""
    if not hasattr(request, "auth"):
        assert isinstance(request.user, User)
        request.auth = request.user.as_actor()  # type: ignore[attr-defined]
    actor: Actor = request.auth  # type: ignore[attr-defined]
    return actor
