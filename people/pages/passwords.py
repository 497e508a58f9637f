"""Changing a password, and resetting a forgotten one."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from people import accounts
from people.pages.forms import form_page, password_field, posted
from people.proxy import client_address
from people.refusals import Conflict
from people.signin import actor_of, passwords, sessions, user_of
from people.signin.links import TO_RESET


class NewPassword(forms.Form):
    password1 = password_field("New password", "new-password", "At least 8 characters, and not a common one.")
    password2 = password_field("New password again", "new-password")

    def clean_password2(self) -> Any:
        if self.data.get("password1") != self.cleaned_data["password2"]:
            raise forms.ValidationError("The two passwords differ.")
        return self.cleaned_data["password2"]


class Change(NewPassword):
    oldpassword = password_field("Current password")
    field_order = ("oldpassword",)


class Forgotten(forms.Form):
    who = forms.CharField(label="Username or email address", max_length=254)


def change(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if not user.has_usable_password():
        raise Conflict("You sign in without a password, so there is none to change.")

    def act(oldpassword: str, password1: str, password2: str) -> HttpResponse:
        passwords.confirm(user, oldpassword, client_address(request))
        accounts.set_password(actor_of(request), user.username, password1)
        sessions.keep(request)
        messages.success(request, "Your password is changed, and your other browsers are signed out.")
        return redirect("account")

    words = {"title": "Change password", "button": "Change my password"}
    return form_page(request, "account/form.html", Change(posted(request)), act, **words)


@login_not_required
def forgotten(request: HttpRequest) -> HttpResponse:
    if not passwords.can_mail():
        return render(request, "account/no_mail.html")

    def act(who: str) -> HttpResponse:
        passwords.mail_reset_link(who, client_address(request))
        messages.success(request, "If that account has an email address, a link is on its way. It works for an hour.")
        return redirect("account_login")

    words = {"title": "Reset your password", "button": "Mail me a link"}
    return form_page(request, "account/form.html", Forgotten(posted(request)), act, **words)


@login_not_required
def reset(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    """Opening the link uses nothing up, and choosing a password signs nobody in: a code may still be due."""
    user = TO_RESET.holder(user_id, token)

    def act(password1: str, password2: str) -> HttpResponse:
        passwords.reset(user_id, token, password1, client_address(request))
        messages.success(request, f"The password is set. Sign in with it as {user.username}.")
        return redirect("account_login")

    words = {"title": f"Choose a password for {user.username}", "button": "Set the password"}
    return form_page(request, "account/form.html", NewPassword(posted(request)), act, **words)
