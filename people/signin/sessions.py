"""Browser sessions: where a request comes from, how a session is stored and found, and how it begins and ends."""

import hashlib
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.http import HttpRequest
from django.middleware.csrf import get_token
from django.shortcuts import resolve_url
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme, urlencode

from people.admin_chain import admin_change
from people.models import Passkey, User
from people.roles import Role
from people.signin import actor_of, oidc, passkeys, throttling, totp, user_of
from people.sql import Statement
from sayso.exceptions import Forbidden

# What a request means behind a proxy, going by `SAYSO_PUBLIC_URL` and whichever headers the proxy adds.


def public_link(request: HttpRequest, path: str) -> str:
    """Return the absolute URL of a path, as people outside the proxy reach it."""
    return f"{settings.SAYSO_PUBLIC_URL}{path}" if settings.SAYSO_PUBLIC_URL else request.build_absolute_uri(path)


def client_address(request: HttpRequest) -> str:
    """Return the client's IP address.

    Only the last forwarded address is the proxy's own word, and only a peer on a private network is a proxy.
    """
    peer = _parse_address(request.META.get("REMOTE_ADDR", ""))
    if settings.SAYSO_PUBLIC_URL and peer and not peer.is_global:
        peer = _parse_address(request.headers.get("X-Forwarded-For", "").rpartition(",")[2]) or peer
    return str(peer or "unknown")


def browser_secret(request: HttpRequest) -> str:
    """Return a secret that only this browser has, signed in or not. Each sign-in replaces it."""
    get_token(request)
    return str(request.META["CSRF_COOKIE"])


def _parse_address(text: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(text.strip().partition("%")[0])
        return getattr(address, "ipv4_mapped", None) or address
    return None


_UNEXPIRED = Statement("SELECT session_data FROM django_session WHERE session_key = :digest AND expire_date > :now")


class SessionStore(db.SessionStore):
    """Django's database sessions, each stored under a hash of its cookie, so that a backup gives none away."""

    def load(self) -> dict[str, Any]:
        if row := _UNEXPIRED.first(digest=_digest(self.session_key or ""), now=timezone.now()):
            return self.decode(row[0])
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


# Beginning and ending a browser's session. Every way of signing in comes through here, and is recorded.

SINGLE_SIGN_ON, PASSKEY = "single sign-on", "passkey"
_AWAITING_CODE, _IDENTITY, _METHOD = "halfway", "identity", "method"
_SIGNED_IN_AT, _SECOND_FACTOR = "signed in at", "second factor"
_CODE_WAIT_SECONDS = 600
_RECENT_SECONDS = 600


@dataclass(frozen=True)
class PendingSignIn:
    """A sign-in under way: someone who has proved who they are in one way, and where they were going."""

    user: User
    method: str
    next: str = ""
    identity: oidc.Identity | None = None
    """What the provider said of them. It changes their account only once they are let in."""
    passkey: Passkey | None = None
    """The one that they have just used."""


def start_sign_in(request: HttpRequest, pending: PendingSignIn) -> str:
    """Sign someone in, or ask for their second factor first. Return where to redirect them."""
    user = pending.user
    if not user.is_active:
        throttling.count_failure(user, "disabled", client_address(request))
        return resolve_url("account_inactive")
    if not _owes_second_factor(request, pending):
        return complete_sign_in(request, pending)
    request.session.cycle_key()
    until = timezone.now().timestamp() + _CODE_WAIT_SECONDS
    request.session[_AWAITING_CODE] = [user.pk, user.get_session_auth_hash(), until, pending.method, pending.next]
    request.session[_IDENTITY] = pending.identity and asdict(pending.identity)
    return resolve_url("account_code")


def _owes_second_factor(request: HttpRequest, pending: PendingSignIn) -> bool:
    """Check whether a code or a passkey must follow. A passkey is both factors: its device verifies the person."""
    user = pending.user
    if pending.passkey:
        return False
    if user.has_authenticator or pending.method == SINGLE_SIGN_ON:
        return user.has_authenticator
    if request.user.pk == user.pk and passkeys.usable(user).exists():  # See `is_confirmed`.
        return True
    # Even one for a former host name counts, or a move would let every stolen password in.
    return user.passkeys.exists() and totp.is_required_of(user.as_actor())


def awaiting_code(request: HttpRequest) -> PendingSignIn | None:
    """Return the sign-in that waits for a code, or None. Whatever would have ended a session ends this too."""
    if _AWAITING_CODE not in request.session:
        return None
    user_id, proof, until, method, next_path = request.session[_AWAITING_CODE]
    user = User.objects.get(pk=user_id)
    is_live = user.get_session_auth_hash() == proof and timezone.now().timestamp() < until
    identity = oidc.Identity(**said) if (said := request.session.get(_IDENTITY)) else None
    return PendingSignIn(user, method, next_path, identity) if is_live else None


def complete_sign_in(request: HttpRequest, pending: PendingSignIn, *, code: str | None = None) -> str:
    """Start the user's session, record the sign-in, and return where to redirect them."""
    user, lifetime = pending.user, timedelta(seconds=settings.SESSION_COOKIE_AGE)
    throttling.count_attempt(throttling.AttemptLimit(("sign-ins of", user.pk), 60, minutes=10), of="sign-ins")
    if pending.identity:
        user = oidc.sync_account(user, pending.identity)
    throttling.record_failures_of(user.username)
    with admin_change(user.as_actor()) as record:
        if pending.method == "link" and not User.objects.filter(pk=user.pk, last_login=user.last_login).exists():
            raise Forbidden("This link has just been used. Sign in with your password.")
        request.session.flush()
        auth.login(request, user)
        # A moment and not a length, which Django would count afresh from each change to the session.
        request.session.set_expiry(until := timezone.now() + lifetime)
        request.session[_METHOD] = pending.method
        request.session[_SIGNED_IN_AT] = timezone.now().timestamp()
        request.session[_SECOND_FACTOR] = bool(code) or pending.method in (PASSKEY, SINGLE_SIGN_ON)
        how = {"method": pending.method} | ({"code": code} if code else {})
        how |= {"credential_id": pending.passkey.credential_id} if pending.passkey else {}
        record("signin.succeeded", user.username, **how, address=client_address(request), until=until.isoformat())
    for added in passkeys.announce(user, pending.passkey):
        news = f"The passkey “{added.name}” was added to your account on {added.created_at:%Y-%m-%d}."
        messages.warning(request, f"{news} If that was not you, tell an admin at once.")
    return safe_next_path(pending.next, user)


def safe_next_path(wanted: str, user: User) -> str:
    """Return `wanted` if it is a path of this site, or else the page on which this person's work begins."""
    is_ours = wanted.startswith("/") and wanted.isprintable() and url_has_allowed_host_and_scheme(wanted, None)
    only_audits = Role.AUDITOR in user.roles and set(user.roles) <= {Role.AUDITOR, Role.VIEWER}
    return wanted if is_ours else resolve_url("audit" if only_audits else settings.LOGIN_REDIRECT_URL)


def sign_out(request: HttpRequest) -> None:
    """End the request's session, and record that."""
    user = request.user
    auth.logout(request)  # First, so that nothing that is wrong with the chain can keep them signed in.
    if isinstance(user, User):
        with admin_change(user.as_actor()) as record:
            record("signin.ended", user.username, reason="signed out", address=client_address(request))


def keep_signed_in(request: HttpRequest) -> None:
    """Keep this request's session after a change that ended all of its user's sessions."""
    assert isinstance(request.user, User)
    request.user.refresh_from_db()
    auth.update_session_auth_hash(request, request.user)


def came_through_provider(request: HttpRequest) -> bool:
    return bool(request.session.get(_METHOD) == SINGLE_SIGN_ON)


# How well a session has proved whose it is.


def count_second_factor(request: HttpRequest) -> None:
    """Note that the session has shown a second factor, by adding one."""
    request.session[_SECOND_FACTOR] = True


def lacks_second_factor(request: HttpRequest) -> bool:
    """Check whether the user's role needs a second factor that this session has not shown. A provider has its own."""
    if not request.user.is_authenticated or came_through_provider(request):
        return False
    if not totp.is_required_of(actor_of(request)) or (user := user_of(request)).has_authenticator:
        return False
    return not (request.session.get(_SECOND_FACTOR) and user.passkeys.exists())


def is_confirmed(request: HttpRequest) -> bool:
    """Check whether the user signed in minutes ago, with a second factor if they have one, and so may change passkeys.

    A passkey outlasts a session and signs approvals, so neither a stolen session nor a stolen password may add to them.
    """
    user = user_of(request)
    if timezone.now().timestamp() - request.session.get(_SIGNED_IN_AT, 0) > _RECENT_SECONDS:
        return False
    return bool(request.session.get(_SECOND_FACTOR)) or not (user.has_authenticator or passkeys.usable(user).exists())


def sign_in_again(next_path: str) -> str:
    """Return the path at which someone who is signed in proves it afresh, and then goes on."""
    return f"{resolve_url('account_login')}?{urlencode({'again': '1', 'next': next_path})}"
