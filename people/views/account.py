"""The views of one's own account: its authenticator app and its API tokens."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.deprecation import MiddlewareMixin
from django.utils.safestring import SafeString
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from people import accounts, tokens
from people.forms import CountField, code_field, form_page, password_field, post_data, role_checkboxes
from people.models import Token, User
from people.roles import Role
from people.signin import actor_of, passkeys, passwords, sessions, totp, user_of
from people.signin.relying_party import host_name
from people.signin.sessions import client_address, public_link
from people.views.login import CodeForm
from people.views.passkeys import add_passkey, creation_options

# Setting up and removing one's authenticator app, and the guard that sends people to set one up.

_UNCONFIRMED = "authenticator"


class AuthenticatorForm(forms.Form):
    code = code_field("The six digits that the app then shows.")
    password = password_field("Your password")


class RequireSecondFactor(MiddlewareMixin):
    """Middleware that lets someone who lacks a required second factor only show one, set one up or sign out."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *rest: Any) -> HttpResponse | None:
        if request.path.startswith("/api/") or not getattr(view, "login_required", True):
            return None
        if not sessions.lacks_second_factor(request):
            return None
        if "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        if user_of(request).passkeys.exists():
            return redirect(sessions.sign_in_again(request.get_full_path()))
        is_setting_up = view in (set_up_authenticator, add_passkey, creation_options)
        return None if is_setting_up else redirect("set_up_authenticator")


def set_up_authenticator(request: HttpRequest) -> HttpResponse:
    user, form = user_of(request), AuthenticatorForm(post_data(request))
    if user.has_authenticator:
        return redirect("account")
    if passkeys.usable(user).exists() and not sessions.is_confirmed(request):  # An app can stand in for a passkey.
        return redirect(sessions.sign_in_again(request.path))
    if not user.has_usable_password():
        del form.fields["password"]
    sealed = bytes.fromhex(request.session.setdefault(_UNCONFIRMED, totp.new_secret(user).hex()))

    def on_valid(code: str, password: str = "") -> HttpResponse:
        if user.has_usable_password():
            passwords.confirm(user, password, client_address(request))
        codes = totp.add(user, sealed, code)
        del request.session[_UNCONFIRMED]
        sessions.count_second_factor(request)
        sessions.keep_signed_in(request)
        return render(request, "account/recovery_codes.html", {"codes": codes})

    key, uri = totp.for_app(user, sealed, urlsplit(public_link(request, "/")).hostname or "")
    shown = {"key": key, "uri": uri, "qr": _qr_code_svg(uri), "overdue": sessions.lacks_second_factor(request)}
    return form_page(request, "account/authenticator.html", form, on_valid, **shown)


def remove_authenticator(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if not user.has_authenticator:
        return redirect("account")

    def on_valid(code: str) -> HttpResponse:
        totp.check(user, code, client_address(request))
        totp.remove(actor_of(request), user.username)
        messages.success(request, "Your authenticator app and its recovery codes are removed.")
        return redirect("account")

    words = {"title": "Remove your authenticator app", "button": "Remove it"}
    return form_page(request, "account/form.html", CodeForm(post_data(request)), on_valid, **words)


def _qr_code_svg(uri: str) -> str:
    import qrcode
    from qrcode.image.svg import SvgPathFillImage

    return SafeString(qrcode.make(uri, image_factory=SvgPathFillImage).to_string(encoding="unicode"))


# Making, listing and revoking API tokens.

_MAX_CHECKED_AGENTS = 200


class TokenForm(forms.Form):
    user = forms.ModelChoiceField(
        User.objects.filter(is_active=True).order_by("username"), to_field_name="username", label="Acts as"
    )
    note = forms.CharField(label="What it is for", required=False, max_length=100)
    days = CountField(label="Days until it expires", required=False, initial=90, help_text="Empty for never.")
    roles = role_checkboxes("Only these roles", "With none ticked, it may do whatever its person may.")
    agents = forms.CharField(label="Only these agents", required=False, help_text="With commas between. Empty for all.")
    new_agents = forms.BooleanField(
        label="Some of these agents are new",
        required=False,
        help_text="Such as an outside agent that has yet to make its first call.",
    )
    team = forms.CharField(
        label="The team of its outside agents",
        required=False,
        help_text="A group's name. Only its members, admins and auditors then see what those agents ask.",
    )

    def __init__(self, *args: Any, known_agents: Callable[[], list[str]], **options: Any) -> None:
        super().__init__(*args, **options)
        self._known_agents = known_agents

    def clean(self) -> None:
        self.cleaned_data["agents"] = names = re.findall(r"[^\s,;]+", self.cleaned_data.get("agents", ""))
        if not self.cleaned_data.pop("new_agents"):
            for name, meant in tokens.unseen_agents(names[:_MAX_CHECKED_AGENTS], self._known_agents()).items():
                advice = f"Did you mean “{meant}”? If it is" if meant else "Check its spelling. If it is"
                self.add_error(
                    "agents", f"Sayso has seen no agent called “{name[:80]}”. {advice} new, tick the box below."
                )


def list_tokens(request: HttpRequest) -> HttpResponse:
    actor_of(request).require(Role.ADMIN, "manage tokens")
    rows = Token.objects.filter(revoked_at=None).select_related("user").order_by("-id")
    page = Paginator(rows, 50).get_page(request.GET.get("page"))
    return render(request, "people/tokens.html", {"page": page, "tab": "tokens"})


def add_token(request: HttpRequest, known_agents: Callable[[], list[str]]) -> HttpResponse:
    """Make a token. `console.urls` passes in `known_agents`, since this app knows nothing of runs."""
    (actor := actor_of(request)).require(Role.ADMIN, "make tokens")

    def on_valid(user: User, **terms: Any) -> HttpResponse:
        secret = tokens.add_token(actor, user.username, **terms)
        return render(request, "people/new_token.html", {"secret": secret, "person": user})

    form = TokenForm(post_data(request), known_agents=known_agents, initial={"user": request.GET.get("user")})
    return form_page(request, "people/form.html", form, on_valid, title="Make a token", button="Make it", back="tokens")


@require_POST
def revoke_token(request: HttpRequest, prefix: str) -> HttpResponse:
    messages.success(request, f"The token {tokens.revoke_token(actor_of(request), prefix).prefix} is revoked.")
    return redirect(sessions.safe_next_path(request.POST.get("next", ""), user_of(request)))


# One's own account.


def show_account(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    context = {
        "person": user,
        "tokens": user.tokens.filter(revoked_at=None).order_by("-id"),
        "passkeys": user.passkeys.all(),
        "host_name": host_name(),
        "until": request.session.get_expiry_date(),
        "sso": settings.SAYSO_OIDC,
        "has_slack": bool(settings.SAYSO_SLACK_BOT_TOKEN),
    }
    return render(request, "account/mine.html", context)


@require_POST
def sign_out_elsewhere(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    accounts.end_sessions(actor, actor.name, reason="signed out of other browsers")
    sessions.keep_signed_in(request)
    messages.success(request, "Your other browsers are signed out.")
    return redirect("account")
