"""Which person a provider's identity is, and the rights that its claims give them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.conf import settings

from people import accounts
from people.chain import admin_change
from people.models import User
from people.provider import Provider
from people.refusals import Conflict, Forbidden, Invalid
from people.roles import Actor, Role

# The space keeps any user from taking the name.
_PROVIDER = Actor("single sign-on", frozenset(Role), via="single sign-on")


def person_for(provider: Provider, claims: Mapping[str, Any]) -> User:
    """Finds or adds them, and brings them into line with the claims."""
    subject, email, roles = _subject(claims["sub"]), _verified_email(claims), provider.roles_for(claims)
    with admin_change(_PROVIDER):
        user = known(provider, subject) or _with_email(provider, email) or _newcomer(claims, email, roles)
        if not user.is_active:
            return user
        name = link(_PROVIDER, user.username, subject).username
        groups = (user.as_actor().groups - provider.mapped_groups) | provider.groups_for(claims)
        accounts.set_user(_PROVIDER, name, roles=roles if provider.roles else user.roles, groups=groups)
        with suppress(Invalid):
            accounts.set_email(_PROVIDER, name, email or user.email)
        _remove_password(user)
        return accounts.find_user(name)


def known(provider: Provider, subject: str) -> User | None:
    return User.objects.filter(sso_issuer=_issuer(provider), sso_subject=subject).first()


def link(actor: Actor, name: str, subject: str) -> User:
    """Says who a person is at the provider. An empty subject unlinks them."""
    actor.require(Role.ADMIN, "link someone to the provider")
    provider, subject = settings.SAYSO_OIDC, subject and _subject(subject)
    issuer = _issuer(provider) if provider and subject else ""
    with admin_change(actor) as record:
        user = accounts.find_user(name)
        if (user.sso_issuer, before := user.sso_subject) != (issuer, subject):
            if provider and subject and (other := known(provider, subject)):
                raise Conflict(f"That subject is linked to {other.username} already.")
            user.sso_issuer, user.sso_subject = issuer, subject
            user.save(update_fields=["sso_issuer", "sso_subject"])
            accounts.keep_an_admin(actor, user)
            record("user.linked" if subject else "user.unlinked", user.username, issuer=issuer, sub=subject or before)
            if before:
                accounts.end_sessions(actor, name, reason="no longer linked to that identity")
    return user


def _with_email(provider: Provider, email: str) -> User | None:
    """An account that an admin gave this address, if there is just one and it is nobody else at this provider."""
    # Compared here, since a database may fold letters that only look alike.
    candidates = User.objects.filter(email__iexact=email).exclude(sso_issuer=_issuer(provider)) if email else []
    found = [user for user in candidates if user.email.encode().lower() == email.encode().lower()]
    return found[0] if len(found) == 1 else None


def _newcomer(claims: Mapping[str, Any], email: str, roles: set[str]) -> User:
    ask = f"Ask an admin for access, and tell them that your subject at the provider is {claims['sub']}."
    if not roles:
        raise Forbidden(f"The provider knows you, but you have no role in Sayso. {ask}")
    wanted = str(claims.get("preferred_username") or email or claims["sub"])
    name = re.sub(r"[^\w.@+-]+", "-", User.normalize_username(wanted).lower()).strip(".@+-")[:150]
    # A second account for one person would count twice in a quorum, and could approve its owner's requests.
    claimed = "".join(filter(str.isprintable, str(claims.get("email") or ""))).strip()
    if accounts.user_named(name) or (claimed and User.objects.filter(email__iexact=claimed).exists()):
        raise Forbidden(f"Another account here has your name or your email address. {ask}")
    return accounts.add_user(_PROVIDER, name, roles=roles)


def _remove_password(user: User) -> None:
    """Or it would let them in after the provider has stopped doing so."""
    if user.has_usable_password():
        with admin_change(_PROVIDER) as record:
            user.set_unusable_password()
            user.save(update_fields=["password"])
            record("user.password_removed", user.username)


def _verified_email(claims: Mapping[str, Any]) -> str:
    email, is_verified = claims.get("email"), str(claims.get("email_verified")).lower() == "true"
    return email.strip() if is_verified and isinstance(email, str) and email.isprintable() else ""


def _subject(value: object) -> str:
    if not (0 < len(subject := str(value)) <= 255 and subject.isprintable()):
        raise Invalid("A subject is from 1 to 255 printable characters.")
    return subject


def _issuer(provider: Provider) -> str:
    return provider.issuer.rstrip("/")
