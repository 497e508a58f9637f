"""The views for signing in and out, and for changing or resetting a password."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET

from people import accounts
from people.forms import code_field, form_page, password_field, post_data
from people.models import Passkey, User
from people.provider import Provider
from people.signin import actor_of, oidc, passkeys, passwords, sessions, throttling, totp, user_of
from people.signin.passwords import RESET_LINKS, SIGN_IN_LINKS
from people.signin.relying_party import host_name, obstacle, relying_party
from people.signin.sessions import PendingSignIn, client_address, public_link
from sayso.exceptions import Conflict, Forbidden, Invalid, Throttled

# Signing in and out.


class SignInForm(forms.Form):
    login = forms.CharField(
        label="Username",
        max_length=1024,
        widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "none"}),
    )
    password = password_field("Password")


class CodeForm(forms.Form):
    code = code_field("From your authenticator app, or one of your recovery codes.")


@login_not_required
def sign_in(request: HttpRequest) -> HttpResponse:
    next_path = request.POST.get("next") or request.GET.get("next", "")
    if request.user.is_authenticated and request.method == "GET" and "again" not in request.GET:
        return redirect(sessions.safe_next_path(next_path, user_of(request)))

    def on_valid(login: str, password: str) -> HttpResponse:
        user = passwords.check(login, password, client_address(request))
        return redirect(sessions.start_sign_in(request, PendingSignIn(user, "password", next_path)))

    def on_passkey(passkey: Passkey) -> str:
        return sessions.start_sign_in(request, PendingSignIn(passkey.user, sessions.PASSKEY, next_path, None, passkey))

    hosts = set(Passkey.objects.filter(user__sso_subject="").order_by().values_list("rp_id", flat=True).distinct())
    nobody_yet = not settings.SAYSO_OIDC and not User.objects.exists()
    shown = {"next": next_path, "sso": settings.SAYSO_OIDC, "nobody_yet": nobody_yet}
    shown |= {"offers_passkey": host_name() in hosts, "old_host": ", ".join(sorted(hosts - {host_name()}))}
    form = SignInForm(_typed(request), initial={"login": request.user.get_username()})
    return _passkey_or_form(request, "account/login.html", None, on_passkey, form, on_valid, shown)


@login_not_required
def enter_code(request: HttpRequest) -> HttpResponse:
    if (pending := sessions.awaiting_code(request)) is None:
        return redirect("account_login")

    def on_valid(code: str) -> HttpResponse:
        kind = totp.check(pending.user, code, client_address(request))
        return redirect(sessions.complete_sign_in(request, pending, code=kind))

    def on_passkey(passkey: Passkey) -> str:
        return sessions.complete_sign_in(request, replace(pending, passkey=passkey), code=sessions.PASSKEY)

    form, has_app = CodeForm(_typed(request)), pending.user.has_authenticator
    has_passkey = passkeys.usable(pending.user).exists()
    form.fields["code"].widget.attrs["autofocus"] = not has_passkey
    title = "Enter your code" if has_app and not has_passkey else "One more step"
    shown = {"title": title, "has_app": has_app, "offers_passkey": has_passkey}
    return _passkey_or_form(request, "account/second_factor.html", pending.user, on_passkey, form, on_valid, shown)


def _typed(request: HttpRequest) -> Any:
    return None if "credential" in request.POST else post_data(request)


def _passkey_or_form(
    request: HttpRequest,
    template: str,
    user: User | None,
    on_passkey: Callable[[Passkey], str],
    form: forms.Form,
    on_valid: Callable[..., HttpResponse],
    shown: dict[str, Any],
) -> HttpResponse:
    """Do as `form_page` does, for a page that also takes a passkey: this user's, or else anyone's."""
    shown = shown | {"obstacle": obstacle(request)}
    if (answer := request.POST.get("credential")) is None:
        return form_page(request, template, form, on_valid, **shown)
    try:
        party, browser = relying_party(request), sessions.browser_secret(request)
        return redirect(on_passkey(passkeys.check(party, browser, answer, client_address(request), user)))
    except (Conflict, Invalid, Throttled) as refusal:
        context = {**shown, "form": form, "passkey_problem": str(refusal)}
        return render(request, template, context, status=refusal.status)


@login_not_required
@require_GET
def passkey_challenge(request: HttpRequest) -> HttpResponse:
    """Return a fresh challenge for signing in. It names passkeys only to someone who has passed the first step."""
    pending = sessions.awaiting_code(request) if "halfway" in request.GET else None
    challenge = passkeys.new_challenge(sessions.browser_secret(request), passkeys.SIGNING_IN)
    return JsonResponse(passkeys.request_options(relying_party(request), challenge, pending.user if pending else None))


@login_not_required
def sign_out(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "account/logout.html")
    sessions.sign_out(request)
    return redirect("account_login")


@login_not_required
def inactive(request: HttpRequest) -> HttpResponse:
    return render(request, "account/account_inactive.html")


@login_not_required
@require_GET
def sign_in_by_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    if request.user.pk == user_id:
        return redirect(sessions.safe_next_path("", user_of(request)))
    return redirect(sessions.start_sign_in(request, PendingSignIn(SIGN_IN_LINKS.user_for(user_id, token), "link")))


@login_not_required
@require_GET
def sso_start(request: HttpRequest) -> HttpResponse:
    """Redirect to the provider. This is a GET, since the content security policy lets no form lead to another site."""
    response = oidc.redirect_to_provider(request, _provider(request), public_link(request, reverse("sso_callback")))
    request.session["next"] = request.GET.get("next", "")[:2000]
    if not request.user.is_authenticated:
        request.session.set_expiry(1800)
    return response


@login_not_required
@require_GET
def sso_callback(request: HttpRequest) -> HttpResponse:
    """Sign in whoever the provider has sent back."""

    provider, user = _provider(request), None
    try:
        claims = oidc.claims_from(request, provider)
        identity = oidc.read_identity(provider, claims)
        user = oidc.find_or_add_user(provider, identity, claims)
        if user.is_active and not oidc.roles_of(provider, user, identity):
            raise Forbidden("The provider knows you, but you have no role in Sayso. Ask an admin for access.")
    except (Forbidden, Invalid) as refusal:
        throttling.count_failure(user, "no role" if user else "single sign-on refused", client_address(request))
        return render(request, "account/refused.html", {"reason": str(refusal)}, status=403)
    pending = PendingSignIn(user, sessions.SINGLE_SIGN_ON, request.session.get("next", ""), identity)
    return redirect(sessions.start_sign_in(request, pending))


def _provider(request: HttpRequest) -> Provider:
    """Return the provider, and count the visit. Each visit calls the provider, so strangers get only so many."""
    provider: Provider | None = settings.SAYSO_OIDC
    if provider is None:
        raise Http404
    visits = throttling.AttemptLimit(
        ("single sign-ons from", throttling.network(client_address(request))), 300, minutes=1
    )
    throttling.count_attempt(visits, of="sign-ins")
    return provider


# Changing a password, and resetting a forgotten one.


class NewPasswordForm(forms.Form):
    password1 = password_field("New password", "new-password", "At least 8 characters, and not a common one.")
    password2 = password_field("New password again", "new-password")

    def clean_password2(self) -> Any:
        if self.data.get("password1") != self.cleaned_data["password2"]:
            raise forms.ValidationError("The two passwords differ.")
        return self.cleaned_data["password2"]


class ChangePasswordForm(NewPasswordForm):
    oldpassword = password_field("Current password")
    field_order = ("oldpassword",)


class ForgottenPasswordForm(forms.Form):
    who = forms.CharField(label="Username or email address", max_length=254)


def change_password(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if not user.has_usable_password():
        raise Conflict("You sign in without a password, so there is none to change.")

    def on_valid(oldpassword: str, password1: str, password2: str) -> HttpResponse:
        passwords.confirm(user, oldpassword, client_address(request))
        accounts.set_password(actor_of(request), user.username, password1)
        sessions.keep_signed_in(request)
        messages.success(request, "Your password is changed, and your other browsers are signed out.")
        return redirect("account")

    words = {"title": "Change password", "button": "Change my password"}
    return form_page(request, "account/form.html", ChangePasswordForm(post_data(request)), on_valid, **words)


@login_not_required
def forgotten_password(request: HttpRequest) -> HttpResponse:
    if not passwords.can_mail():
        return render(request, "account/no_mail.html")

    def on_valid(who: str) -> HttpResponse:
        passwords.mail_reset_link(who, client_address(request))
        messages.success(request, "If that account has an email address, a link is on its way. It works for an hour.")
        return redirect("account_login")

    words = {"title": "Reset your password", "button": "Mail me a link"}
    return form_page(request, "account/form.html", ForgottenPasswordForm(post_data(request)), on_valid, **words)


@login_not_required
def reset_password(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    """Let the holder of a reset link choose a password.

    Opening the link uses nothing up, and choosing a password signs nobody in, since a code may still be due.
    """
    user = RESET_LINKS.user_for(user_id, token)

    def on_valid(password1: str, password2: str) -> HttpResponse:
        passwords.reset(user_id, token, password1, client_address(request))
        messages.success(request, f"The password is set. Sign in with it as {user.username}.")
        return redirect("account_login")

    words = {"title": f"Choose a password for {user.username}", "button": "Set the password"}
    return form_page(request, "account/form.html", NewPasswordForm(post_data(request)), on_valid, **words)
