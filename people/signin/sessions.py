"""Browser sessions: where a request comes from, how a session is stored and found, and how it begins and ends."""

import hashlib
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import resolve_url
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from people.admin_chain import admin_change
from people.models import User
from people.signin import oidc, throttling
from sayso.exceptions import Forbidden

# What a request means behind a proxy, going by `SAYSO_PUBLIC_URL` and whichever headers the proxy adds.


def public_link(request: HttpRequest, path: str) -> str:
    return f"{settings.SAYSO_PUBLIC_URL}{path}" if settings.SAYSO_PUBLIC_URL else request.build_absolute_uri(path)


def client_address(request: HttpRequest) -> str:
    """Only the last forwarded address is the proxy's own word, and only a peer on a private network is a proxy."""
    peer = _parse(request.META.get("REMOTE_ADDR", ""))
    if settings.SAYSO_PUBLIC_URL and peer and not peer.is_global:
        peer = _parse(request.headers.get("X-Forwarded-For", "").rpartition(",")[2]) or peer
    return str(peer or "unknown")


def _parse(text: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(text.strip().partition("%")[0])
        return getattr(address, "ipv4_mapped", None) or address
    return None


class SessionStore(db.SessionStore):
    """Django's database sessions, each stored under a hash of its cookie, so that a backup gives none away."""

    def load(self) -> dict[str, Any]:
        if row := self._rows(self.session_key).filter(expire_date__gt=timezone.now()).first():
            return self.decode(row.session_data)
        self.flush()  # This drops the key, so that one of the browser's choosing is never adopted.
        return {}

    def exists(self, session_key: str) -> bool:
        return self._rows(session_key).exists()

    def create_model_instance(self, data: dict[str, Any]) -> Any:
        row = super().create_model_instance(data)
        row.session_key = _digest(row.session_key)
        return row

    def delete(self, session_key: str | None = None) -> None:
        key = session_key or self.session_key
        if key and self.exists(key):  # A made-up cookie must not cause a write.
            self._rows(key).delete()

    def _rows(self, key: str | None) -> QuerySet[Session]:
        return Session.objects.filter(session_key=_digest(key or ""))


def _digest(key: str) -> str:
    """Hash a session key to the column's length. A key is long and random, so a fast hash is enough."""
    return hashlib.sha256(key.encode("utf-8", "replace")).hexdigest()[:40]


# Beginning and ending a browser's session. Every way of signing in comes through here, and onto the record.

SINGLE_SIGN_ON = "single sign-on"
_HALFWAY, _IDENTITY, _METHOD = "halfway", "identity", "method"
_TIME_FOR_A_CODE = 600


@dataclass(frozen=True)
class Arrival:
    """Someone who has proved who they are in one way, and where they were going."""

    user: User
    method: str
    next: str = ""
    identity: oidc.Identity | None = None
    """What the provider said of them. It changes their account only once they are let in."""


def admit(request: HttpRequest, arrival: Arrival) -> str:
    """Signs them in, or keeps them halfway until they give a code. Returns where to send them."""
    user = arrival.user
    if not user.is_active:
        throttling.note(user, "disabled", client_address(request))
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
    identity = oidc.Identity(**said) if (said := request.session.get(_IDENTITY)) else None
    return Arrival(user, method, going, identity) if is_live else None


def begin(request: HttpRequest, arrival: Arrival, *, code: str | None = None) -> str:
    user, lifetime = arrival.user, timedelta(seconds=settings.SESSION_COOKIE_AGE)
    throttling.spend(throttling.Limit(("sign-ins of", user.pk), 60, minutes=10), of="sign-ins")
    if arrival.identity:
        user = oidc.adopt(user, arrival.identity)
    throttling.record_for(user.username)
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
