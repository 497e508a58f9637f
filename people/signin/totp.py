"""Authenticator apps (RFC 6238), their recovery codes, and the rule on who must have an app or a passkey."""

import base64
import hmac
import secrets
from collections.abc import Iterable

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.db import transaction
from django.utils import timezone

from people import accounts
from people.admin_chain import admin_change, latest
from people.keys import keyring
from people.models import Authenticator, User
from people.roles import Actor, Role, parse_roles
from people.signin import throttling
from sayso.exceptions import Conflict, Invalid

_PERIOD_SECONDS = 30
_REQUIRED = "totp.required"
_WRONG = "That code is wrong or has been used. Try the next one, and check the clock on your phone."


def new_secret(user: User) -> bytes:
    """Return a new secret, already encrypted under a permanent key that a rotation only wraps anew."""
    return keyring().admin.seal(secrets.token_bytes(20), f"authenticator {user.pk}")


def for_app(user: User, sealed: bytes, site: str) -> tuple[str, str]:
    """Return the secret as someone would type it, and as the URI that a QR code carries."""
    secret = _decrypt(user, sealed)
    return base64.b32encode(secret).decode(), _totp(secret).get_provisioning_uri(f"{user.username}@{site}", "Sayso")


def add(user: User, sealed: bytes, code: str) -> list[str]:
    """Add an authenticator app if the code fits, and return the recovery codes. Sessions begun without a code end."""
    if (period := _period_of(_decrypt(user, sealed), _normalise(code))) is None:
        raise Invalid(_WRONG)
    codes = ["-".join(secrets.token_hex(2) for _ in range(4)) for _ in range(10)]
    hashes = [_hash(user, _normalise(each)) for each in codes]
    with admin_change(actor := user.as_actor()) as record:
        if Authenticator.objects.filter(user=user).exists():
            raise Conflict("You have an authenticator app already. Remove it first.")
        Authenticator.objects.create(user=user, sealed_secret=sealed, last_period=period, recovery_codes=hashes)
        record("totp.added", user.username)
        accounts.end_sessions(actor, user.username, reason="other sessions, on adding an authenticator app")
    return codes


def remove(actor: Actor, name: str) -> User:
    user = accounts.find_user(name)
    if actor.user_id != user.pk:
        actor.require(Role.ADMIN, "remove someone else's authenticator app")
    with admin_change(actor) as record:
        if not Authenticator.objects.filter(user=user).delete()[0]:
            raise Conflict(f"{user.username} has no authenticator app.")
        record("totp.removed", user.username)
    throttling.reset(*_limits(user))  # Those were guesses at a secret that is gone.
    return user


def check(user: User, code: str, address: str) -> str:
    """Use a code up and return which kind it was, or raise `Invalid` or `Throttled`."""
    with throttling.limit_guesses(*_limits(user)):
        if kind := _use_code(user, _normalise(code)):
            return kind
        throttling.count_failure(user, "wrong code", address)
        raise Invalid(_WRONG)


def required_roles() -> list[str]:
    """Return the roles whose holders must have a second factor."""
    rule = latest(_REQUIRED)
    return parse_roles([*rule.get("roles", []), *([Role.AUDITOR] if rule.get("auditors") else [])])


def require(actor: Actor, roles: Iterable[str]) -> None:
    """Set the roles whose holders must have a second factor."""
    actor.require(Role.ADMIN, "require a second factor")
    wanted = parse_roles(roles)
    with admin_change(actor) as record:
        if (before := required_roles()) != wanted:
            # Beside the roles and not among them, since a process of release 0.1.0 fails on one that it does not know.
            older = [role for role in wanted if role != Role.AUDITOR]
            record(_REQUIRED, ", ".join(wanted) or "nobody", roles=older, auditors=older != wanted, before=before)


def is_required_of(actor: Actor) -> bool:
    return actor.has(*map(Role, required_roles()))


def _limits(user: User) -> tuple[throttling.AttemptLimit, throttling.AttemptLimit]:
    return throttling.AttemptLimit(("codes of", user.pk), 5, 5), throttling.AttemptLimit(
        ("day's codes of", user.pk), 30, 24 * 60
    )


@transaction.atomic
def _use_code(user: User, code: str) -> str | None:
    if (app := Authenticator.objects.select_for_update().filter(user=user).first()) is None:
        return None
    if (period := _period_of(_decrypt(user, bytes(app.sealed_secret)), code) or 0) > app.last_period:
        app.last_period, kind = period, "authenticator app"
    elif (hashed := _hash(user, code)) in app.recovery_codes:
        app.recovery_codes.remove(hashed)
        kind = "recovery code"
    else:
        return None
    app.save()
    return kind


def _period_of(secret: bytes, code: str) -> int | None:
    """Return the time step that a code is for, or None. A phone's clock may be one step out, either way."""
    now = int(timezone.now().timestamp()) // _PERIOD_SECONDS
    codes = {period: _totp(secret).generate(period * _PERIOD_SECONDS) for period in (now - 1, now, now + 1)}
    return next((period for period in codes if hmac.compare_digest(codes[period], code.encode())), None)


def _totp(secret: bytes) -> TOTP:
    return TOTP(secret, 6, SHA1(), _PERIOD_SECONDS)


def _decrypt(user: User, sealed: bytes) -> bytes:
    return keyring().admin.open(sealed, f"authenticator {user.pk}")


def _hash(user: User, code: str) -> str:
    return keyring().keyed_hash("recovery code", user.pk, code)


def _normalise(code: str) -> str:
    return "".join(filter(str.isalnum, code.lower()))
