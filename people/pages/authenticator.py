"""Setting up and removing one's authenticator app, and the guard that sends people to set one up."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.deprecation import MiddlewareMixin
from django.utils.safestring import SafeString
from django_htmx.http import HttpResponseClientRefresh

from people.pages.entrance import Code
from people.pages.forms import code_field, form_page, password_field, posted
from people.proxy import client_address, public_link
from people.signin import actor_of, passwords, sessions, totp, user_of

_UNCONFIRMED = "authenticator"


class SetUp(forms.Form):
    code = code_field("The six digits that the app then shows.")
    password = password_field("Your password")


class RequireAuthenticator(MiddlewareMixin):
    """Whoever must have an authenticator app and has none can only set one up, or sign out."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *rest: Any) -> HttpResponse | None:
        if view is set_up or not getattr(view, "login_required", True) or request.path.startswith("/api/"):
            return None
        if not _is_overdue(request):
            return None
        return HttpResponseClientRefresh() if "HX-Request" in request.headers else redirect("set_up_authenticator")


def set_up(request: HttpRequest) -> HttpResponse:
    user, form = user_of(request), SetUp(posted(request))
    if user.has_authenticator:
        return redirect("account")
    if not user.has_usable_password():
        del form.fields["password"]
    sealed = bytes.fromhex(request.session.setdefault(_UNCONFIRMED, totp.new_secret(user).hex()))

    def act(code: str, password: str = "") -> HttpResponse:
        if user.has_usable_password():
            passwords.confirm(user, password, client_address(request))
        codes = totp.add(user, sealed, code)
        del request.session[_UNCONFIRMED]
        sessions.keep(request)
        return render(request, "account/recovery_codes.html", {"codes": codes})

    key, uri = totp.for_app(user, sealed, urlsplit(public_link(request, "/")).hostname or "")
    shown = {"key": key, "uri": uri, "qr": _qr(uri), "overdue": _is_overdue(request)}
    return form_page(request, "account/authenticator.html", form, act, **shown)


def remove(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if not user.has_authenticator:
        return redirect("account")

    def act(code: str) -> HttpResponse:
        totp.check(user, code, client_address(request))
        totp.remove(actor_of(request), user.username)
        messages.success(request, "Your authenticator app and its recovery codes are removed.")
        return redirect("account")

    words = {"title": "Remove your authenticator app", "button": "Remove it"}
    return form_page(request, "account/form.html", Code(posted(request)), act, **words)


def _is_overdue(request: HttpRequest) -> bool:
    """A provider asks for its own second factor."""
    if not request.user.is_authenticated or sessions.came_through_provider(request):
        return False
    return totp.is_required_of(actor_of(request)) and not user_of(request).has_authenticator


def _qr(uri: str) -> str:
    import qrcode
    from qrcode.image.svg import SvgPathFillImage

    return SafeString(qrcode.make(uri, image_factory=SvgPathFillImage).to_string(encoding="unicode"))
