"""Beginning and ending a browser's session. Every way of signing in comes through here, and onto the record."""

from dataclasses import asdict, dataclass
from datetime import timedelta

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest
from django.shortcuts import resolve_url
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from people.chain import admin_change
from people.models import User
from people.proxy import client_address
from people.refusals import Forbidden
from people.signin import failures, identities, throttle

SINGLE_SIGN_ON = "single sign-on"
_HALFWAY, _IDENTITY, _METHOD = "halfway", "identity", "method"
_TIME_FOR_A_CODE = 600


@dataclass(frozen=True)
class Arrival:
    """Someone who has proved who they are in one way, and where they were going."""

    user: User
    method: str
    next: str = ""
    identity: identities.Identity | None = None
    """What the provider said of them. It changes their account only once they are let in."""


def admit(request: HttpRequest, arrival: Arrival) -> str:
    """Signs them in, or keeps them halfway until they give a code. Returns where to send them."""
    user = arrival.user
    if not user.is_active:
        failures.note(user, "disabled", client_address(request))
        return resolve_url("account_inactive")
    if not user.has_authenticator:
        return begin(request, arrival)
    request.session.cycle_key()
    until = timezone.now().timestamp() + _TIME_FOR_A_CODE
    request.session[_HALFWAY] = [user.pk, user.get_session_auth_hash(), until, arrival.method, arrival.next]
    request.session[_IDENTITY] = arrival.identity and asdict(arrival.identity)
    return resolve_url("account_code")


def halfway(request: HttpRequest) -> Arrival | None:
    """Whatever would have ended their session ends this too."""
    if _HALFWAY not in request.session:
        return None
    user_id, proof, until, method, going = request.session[_HALFWAY]
    user = User.objects.get(pk=user_id)
    is_live = user.get_session_auth_hash() == proof and timezone.now().timestamp() < until
    identity = identities.Identity(**said) if (said := request.session.get(_IDENTITY)) else None
    return Arrival(user, method, going, identity) if is_live else None


def begin(request: HttpRequest, arrival: Arrival, *, code: str | None = None) -> str:
    user, lifetime = arrival.user, timedelta(seconds=settings.SESSION_COOKIE_AGE)
    throttle.spend(throttle.Limit(("sign-ins of", user.pk), 60, minutes=10), of="sign-ins")
    if arrival.identity:
        user = identities.adopt(user, arrival.identity)
    failures.record_for(user.username)
    with admin_change(user.as_actor()) as record:
        if arrival.method == "link" and not User.objects.filter(pk=user.pk, last_login=user.last_login).exists():
            raise Forbidden("This link has just been used. Sign in with your password.")
        request.session.flush()
        auth.login(request, user)
        # A moment and not a length, which Django would count afresh from each change to the session.
        request.session.set_expiry(until := timezone.now() + lifetime)
        request.session[_METHOD] = arrival.method
        how = {"method": arrival.method} | ({"code": code} if code else {})
        record("signin.succeeded", user.username, **how, address=client_address(request), until=until.isoformat())
    return destination(arrival.next)


def destination(wanted: str) -> str:
    """Only ever a path of this site."""
    is_ours = wanted.startswith("/") and wanted.isprintable() and url_has_allowed_host_and_scheme(wanted, None)
    return wanted if is_ours else resolve_url(settings.LOGIN_REDIRECT_URL)


def end(request: HttpRequest) -> None:
    user = request.user
    auth.logout(request)  # First, so that nothing that is wrong with the chain can keep them signed in.
    if isinstance(user, User):
        with admin_change(user.as_actor()) as record:
            record("signin.ended", user.username, reason="signed out", address=client_address(request))


def keep(request: HttpRequest) -> None:
    """After a change that ends a person's sessions, keeps the one in which they made it."""
    assert isinstance(request.user, User)
    request.user.refresh_from_db()
    auth.update_session_auth_hash(request, request.user)


def came_through_provider(request: HttpRequest) -> bool:
    return bool(request.session.get(_METHOD) == SINGLE_SIGN_ON)
