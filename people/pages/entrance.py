"""Signing in and out."""

from django import forms
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET

from people.models import User
from people.pages.forms import code_field, form_page, password_field, posted
from people.provider import Provider
from people.proxy import client_address, public_link
from people.refusals import Forbidden, Invalid
from people.signin import failures, identities, passwords, sessions, throttle, totp
from people.signin.links import TO_SIGN_IN
from people.signin.sessions import Arrival


class SignIn(forms.Form):
    login = forms.CharField(
        label="Username",
        max_length=1024,
        widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "none"}),
    )
    password = password_field("Password")


class Code(forms.Form):
    code = code_field("From your authenticator app, or one of your recovery codes.")


@login_not_required
def sign_in(request: HttpRequest) -> HttpResponse:
    going = request.POST.get("next") or request.GET.get("next", "")
    if request.user.is_authenticated and request.method == "GET":
        return redirect(sessions.destination(going))

    def act(login: str, password: str) -> HttpResponse:
        user = passwords.check(login, password, client_address(request))
        return redirect(sessions.admit(request, Arrival(user, "password", going)))

    nobody_yet = not settings.SAYSO_OIDC and not User.objects.exists()
    shown = {"next": going, "sso": settings.SAYSO_OIDC, "nobody_yet": nobody_yet}
    return form_page(request, "account/login.html", SignIn(posted(request)), act, **shown)


@login_not_required
def give_code(request: HttpRequest) -> HttpResponse:
    if (arrival := sessions.halfway(request)) is None:
        return redirect("account_login")

    def act(code: str) -> HttpResponse:
        return redirect(sessions.begin(request, arrival, code=totp.check(arrival.user, code, client_address(request))))

    form = Code(posted(request))
    form.fields["code"].widget.attrs["autofocus"] = True
    return form_page(request, "account/form.html", form, act, title="Enter your code", button="Sign in")


@login_not_required
def sign_out(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "account/logout.html")
    sessions.end(request)
    return redirect("account_login")


@login_not_required
def inactive(request: HttpRequest) -> HttpResponse:
    return render(request, "account/account_inactive.html")


@login_not_required
@require_GET
def follow_link(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    if request.user.pk == user_id:
        return redirect(settings.LOGIN_REDIRECT_URL)
    return redirect(sessions.admit(request, Arrival(TO_SIGN_IN.holder(user_id, token), "link")))


@login_not_required
@require_GET
def to_provider(request: HttpRequest) -> HttpResponse:
    """A link and not a form, since the content security policy lets no form lead to another site."""
    from people.signin import oidc

    response = oidc.send_away(request, _provider(request), public_link(request, reverse("sso_callback")))
    request.session["next"] = request.GET.get("next", "")[:2000]
    if not request.user.is_authenticated:
        request.session.set_expiry(1800)
    return response


@login_not_required
@require_GET
def from_provider(request: HttpRequest) -> HttpResponse:
    from people.signin import oidc

    provider, user = _provider(request), None
    try:
        claims = oidc.claims_from(request, provider)
        identity = identities.read_identity(provider, claims)
        user = identities.person_for(provider, identity, claims)
        if user.is_active and not identities.roles_of(provider, user, identity):
            raise Forbidden("The provider knows you, but you have no role in Sayso. Ask an admin for access.")
    except (Forbidden, Invalid) as refusal:
        failures.note(user, "no role" if user else "single sign-on refused", client_address(request))
        return render(request, "account/refused.html", {"reason": str(refusal)}, status=403)
    arrival = Arrival(user, sessions.SINGLE_SIGN_ON, request.session.get("next", ""), identity)
    return redirect(sessions.admit(request, arrival))


def _provider(request: HttpRequest) -> Provider:
    """Each visit calls the provider, so strangers get only so many."""
    provider: Provider | None = settings.SAYSO_OIDC
    if provider is None:
        raise Http404
    visits = throttle.Limit(("single sign-ons from", throttle.network(client_address(request))), 300, minutes=1)
    throttle.spend(visits, of="sign-ins")
    return provider
