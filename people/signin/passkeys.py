"""Adds, names and removes people's passkeys, and verifies what they sign."""

import hmac
import secrets
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from people import accounts
from people.admin_chain import Recorder, admin_change
from people.keys import keyring
from people.models import Passkey, User
from people.roles import Actor, Role
from people.signin import ceremonies, passwords, throttling, totp
from people.signin.ceremonies import Assertion
from people.signin.relying_party import RelyingParty, host_name
from people.signin.throttling import AttemptLimit
from sayso.exceptions import Conflict, Invalid, NotFound, Throttled

ADDED, REMOVED = "passkey.added", "passkey.removed"
MAX_PASSKEYS = 20
MAX_NAME_LENGTH = 60


def usable(user: User) -> QuerySet[Passkey]:
    """Return the person's passkeys that were made for today's host name. No browser offers the others."""
    return user.passkeys.filter(rp_id=host_name())


# Verifying a signature.


@dataclass(frozen=True)
class Verified:
    passkey: Passkey
    assertion: Assertion


class Refused(Invalid):
    """A passkey's answer that was not accepted, with the words and the user for the record of failed sign-ins."""

    def __init__(self, message: str, reason: str, user: User | None) -> None:
        super().__init__(message)
        self.reason, self.user = reason, user


def request_options(party: RelyingParty, challenge: bytes, user: User | None = None) -> dict[str, Any]:
    """Return what `passkeys.js` needs to have the challenge signed, by this person or else by anyone."""
    allowed = usable(user).values_list("credential_id", flat=True) if user else ()
    return ceremonies.request_options(party, challenge, allowed)


def verify(party: RelyingParty, challenge: bytes, answer: str, user: User | None = None) -> Verified:
    """Check that a browser's answer is a signature of the challenge, by this person's passkey or else by anyone's.

    It raises `Invalid` otherwise. The caller sees to it that the challenge is fresh, and that the person has the right.
    """
    assertion, handle = ceremonies.read_assertion(answer)
    row = Passkey.objects.filter(credential_id=assertion.credential_id, rp_id=party.id)
    if (passkey := row.select_related("user").first()) is None:
        raise Refused("Sayso does not know that passkey. It may have been removed.", "unknown passkey", user)
    owner = passkey.user
    if (user and user.pk != owner.pk) or (handle and not hmac.compare_digest(handle, _handle(owner))):
        raise Refused("That passkey belongs to another account.", "someone else's passkey", user)
    try:
        count = ceremonies.check_assertion(party, challenge, assertion, passkey.public_key)
    except Invalid as refusal:
        raise Refused(str(refusal), "bad passkey signature", owner) from refusal
    # Many devices always say zero, and each copy of a synced passkey counts by itself.
    if not passkey.is_synced:
        row = row.filter(sign_count__lt=max(count, 1))
    if not row.update(sign_count=count, last_used_at=timezone.now()):
        advice = "That passkey's counter went backwards, so it may have been copied. Remove it, and add a new one."
        raise Refused(advice, "passkey's counter went backwards", owner)
    return Verified(passkey, assertion)


def _handle(user: User) -> bytes:
    """Return what a device knows the account by. It differs between installations, which may share `localhost`."""
    return keyring().mac("passkey user", user.pk)


# Challenges that one browser can answer once, within minutes. Asking for one stores nothing, so strangers may.


def new_challenge(browser: str, purpose: str) -> bytes:
    """Return a challenge. `browser` is a secret that only the browser which asked for it has."""
    made = int(timezone.now().timestamp()).to_bytes(8) + secrets.token_bytes(16)
    return made + keyring().mac("passkey challenge", browser, purpose, made.hex())


def _fresh_challenge_in(answer: str, browser: str, purpose: str) -> bytes:
    challenge = ceremonies.challenge_in(answer)
    made, mac = challenge[:24], challenge[24:]
    is_ours = hmac.compare_digest(mac, keyring().mac("passkey challenge", browser, purpose, made.hex()))
    if not is_ours or timezone.now().timestamp() - int.from_bytes(made[:8]) > ceremonies.TIMEOUT_SECONDS:
        raise Refused("That took too long, or was begun in another browser. Try again.", "stale challenge", None)
    return challenge


def _use_up(challenge: bytes) -> None:
    try:
        # Remembered for much longer than it lasts, since hosts' clocks differ.
        throttling.count_attempt(AttemptLimit(("passkey challenge", challenge.hex()), 1, minutes=60), of="answers")
    except Throttled:
        raise Refused("That answer of your passkey has been used. Try again.", "used challenge", None) from None


SIGNING_IN, ADDING = "signing in", "adding"


def check(party: RelyingParty, browser: str, answer: str, address: str, user: User | None = None) -> Passkey:
    """Return the passkey with which someone is signing in, or raise `Invalid` or `Throttled`.

    A signature cannot be guessed, so only the address is limited, and no stranger can lock a person out.
    """
    with throttling.limit_guesses(AttemptLimit(("passkeys from", throttling.network(address)), 50, minutes=5)):
        try:
            challenge = _fresh_challenge_in(answer, browser, SIGNING_IN)
            passkey = verify(party, challenge, answer, user).passkey
            _use_up(challenge)
            if user is None and passkey.user.sso_subject:
                # Only the provider knows whether they still work here.
                advice = "Your account signs in through single sign-on. Your passkey is for signing approvals."
                raise Refused(advice, "passkey in place of single sign-on", passkey.user)
        except Refused as refusal:
            throttling.count_failure(refusal.user or user, refusal.reason, address)
            raise
    return passkey


# Adding, naming and removing.

_MAIL = """A passkey was added to the account {name} on Sayso, at {at:%H:%M} UTC on {at:%Y-%m-%d}, from {address}.

If that was you, there is nothing to do. If it was not, ask an admin at once to reset your passkeys and your password.

Your passkeys are listed at {link}
"""


def creation_options(party: RelyingParty, browser: str, user: User) -> dict[str, Any]:
    """Return what `passkeys.js` needs to make a passkey. Refuse now if it could not be kept, and not once it exists."""
    _require_room(user)
    existing = usable(user).values_list("credential_id", flat=True)
    return ceremonies.creation_options(party, new_challenge(browser, ADDING), _handle(user), user.username, existing)


def add(party: RelyingParty, browser: str, user: User, answer: str, name: str, address: str) -> Passkey:
    """Keep the passkey that a browser has made, and tell its owner. The caller has made sure who is asking."""
    challenge, name = _fresh_challenge_in(answer, browser, ADDING), _clean_name(name)
    made = ceremonies.check_registration(party, challenge, answer)
    with admin_change(user.as_actor()) as record:
        if not User.objects.filter(pk=user.pk, sign_outs=user.sign_outs).exists():  # As by a reset, just now.
            raise Conflict("You have been signed out. Sign in again.")
        _require_room(user)
        if Passkey.objects.filter(credential_id=made.credential_id).exists():
            raise Conflict("That passkey has been added already.")
        _use_up(challenge)
        passkey = user.passkeys.create(
            name=name,
            rp_id=party.id,
            credential_id=made.credential_id,
            public_key=made.public_key,
            sign_count=made.sign_count,
            is_synced=made.is_synced,
        )
        record(ADDED, user.username, **_details(passkey), origin=party.origin, synced=made.is_synced, address=address)
    if settings.EMAIL_HOST and user.email:
        link = party.origin + reverse("account")
        body = _MAIL.format(name=user.username, at=passkey.created_at, address=address, link=link)
        passwords.send_later([EmailMessage("[Sayso] A passkey was added to your account", body, to=[user.email])])
    return passkey


def announce(user: User, used: Passkey | None) -> list[Passkey]:
    """Return the passkeys of which someone who is signing in has yet to be told, and count them as told.

    The one that they used is left out, or whoever had planted it could be the one to be told.
    """
    found = list(user.passkeys.filter(is_announced=False).exclude(pk=used.pk if used else 0))
    user.passkeys.filter(pk__in=[each.pk for each in found]).update(is_announced=True)
    return found


def find(user: User, passkey_id: int) -> Passkey:
    if passkey := user.passkeys.filter(pk=passkey_id).first():
        return passkey
    raise NotFound("You have no such passkey. It may have been removed.")


def rename(user: User, passkey_id: int, name: str) -> None:
    with admin_change(user.as_actor()) as record:
        passkey, name = find(user, passkey_id), _clean_name(name)
        if (before := passkey.name) != name:
            user.passkeys.filter(pk=passkey_id).update(name=name)
            record("passkey.renamed", user.username, credential_id=passkey.credential_id, name=name, before=before)


def remove(user: User, passkey_id: int) -> Passkey:
    """Remove one of the person's own passkeys, and end their sessions, one of which may be on the lost device."""
    with admin_change(actor := user.as_actor()) as record:
        passkey = find(user, passkey_id)
        if list(usable(user)) == [passkey] and not user.sso_subject:
            if not user.has_usable_password():
                raise Conflict("This passkey is your only way to sign in. Add another first.")
            if totp.is_required_of(actor) and not user.has_authenticator:
                raise Conflict("Your role needs a second factor. Add another passkey or an authenticator app first.")
        _delete(record, passkey, "removed by its owner")
        accounts.end_sessions(actor, user.username, reason="other sessions, on removing a passkey")
    return passkey


def reset(actor: Actor, name: str, *, reason: str = "reset") -> User:
    """Remove all of a person's passkeys, and end their sessions."""
    actor.require(Role.ADMIN, "reset someone's passkeys")
    with admin_change(actor) as record:
        user = accounts.find_user(name)
        if not (found := list(user.passkeys.all())):
            raise Conflict(f"{user.username} has no passkeys.")
        for passkey in found:
            _delete(record, passkey, reason)
        accounts.end_sessions(actor, user.username, reason="passkeys reset")
        accounts.access_reset.send(User, user=user, record=record, reason="passkeys reset")
    return user


def _delete(record: Recorder, passkey: Passkey, reason: str) -> None:
    record(REMOVED, passkey.user.username, **_details(passkey), reason=reason)
    passkey.delete()


def _details(passkey: Passkey) -> dict[str, str]:
    """Return what the admin chain keeps of a passkey, so that an export alone shows whose key it was, and when."""
    return {field: getattr(passkey, field) for field in ("name", "credential_id", "public_key", "rp_id")}


def _require_room(user: User) -> None:
    if user.passkeys.count() >= MAX_PASSKEYS:
        raise Conflict(f"You can have at most {MAX_PASSKEYS} passkeys. Remove one first.")


def _clean_name(typed: str) -> str:
    if len(name := " ".join(typed.split()) or "Passkey") > MAX_NAME_LENGTH:
        raise Invalid(f"A passkey's name can have at most {MAX_NAME_LENGTH} characters.")
    return name
