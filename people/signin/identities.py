"""Which person a provider's identity is, and the rights that its claims give them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Identity:
    """What the provider says of someone, in Sayso's terms."""

    subject: str
    email: str
    """Empty unless the provider has verified it."""
    roles: list[str]
    groups: list[str]


def read_identity(provider: Provider, claims: Mapping[str, Any]) -> Identity:
    """Refuses claims that lack the person's groups because there are too many, rather than take them for none."""
    if withheld := provider.withheld(claims):
        raise Forbidden(
            f"The provider left out your `{withheld}`, as Entra ID does for someone in more than 200 groups, so your "
            "rights cannot be worked out. Nothing was changed. Ask an admin to have it send only the groups that are "
            "assigned to the application."
        )
    roles, groups = sorted(provider.roles_for(claims)), sorted(provider.groups_for(claims))
    return Identity(_subject(claims["sub"]), _verified_email(claims), roles, groups)


def person_for(provider: Provider, identity: Identity, claims: Mapping[str, Any]) -> User:
    """Finds the person, or adds a newcomer. An existing account is left as it is until `adopt`."""
    with admin_change(_PROVIDER):
        return _account_of(provider, identity) or _adopted(provider, _newcomer(claims, identity), identity)


def roles_of(provider: Provider, user: User, identity: Identity) -> list[str]:
    """The roles that the person would have once signed in."""
    return identity.roles if provider.roles else list(user.roles)


def adopt(user: User, identity: Identity) -> User:
    """Links the account and brings it into line with the provider. Call it once nothing can refuse the sign-in."""
    provider = settings.SAYSO_OIDC
    with admin_change(_PROVIDER):
        if not provider or (found := _account_of(provider, identity)) is None or found.pk != user.pk:
            raise Forbidden("Your account was changed while you were signing in. Start again.")
        return _adopted(provider, found, identity)


def _account_of(provider: Provider, identity: Identity) -> User | None:
    return known(provider, identity.subject) or _with_email(provider, identity.email)


def _adopted(provider: Provider, user: User, identity: Identity) -> User:
    name = link(_PROVIDER, user.username, identity.subject).username
    groups = (user.as_actor().groups - provider.mapped_groups) | set(identity.groups)
    accounts.set_user(_PROVIDER, name, roles=roles_of(provider, user, identity), groups=groups)
    with suppress(Invalid):
        accounts.set_email(_PROVIDER, name, identity.email or user.email)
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


def _newcomer(claims: Mapping[str, Any], identity: Identity) -> User:
    ask = f"Ask an admin for access, and tell them that your subject at the provider is {claims['sub']}."
    if not identity.roles:
        raise Forbidden(f"The provider knows you, but you have no role in Sayso. {ask}")
    wanted = str(claims.get("preferred_username") or identity.email or claims["sub"])
    name = re.sub(r"[^\w.@+-]+", "-", User.normalize_username(wanted).lower()).strip(".@+-")[:150]
    # A second account for one person would count twice in a quorum, and could approve its owner's requests.
    claimed = "".join(filter(str.isprintable, str(claims.get("email") or ""))).strip()
    if accounts.user_named(name) or (claimed and User.objects.filter(email__iexact=claimed).exists()):
        raise Forbidden(f"Another account here has your name or your email address. {ask}")
    return accounts.add_user(_PROVIDER, name, roles=identity.roles)


def _remove_password(user: User) -> None:
    """Or it would let them in after the provider has stopped doing so."""
    if user.has_usable_password():
        with admin_change(_PROVIDER) as record:
            user.set_unusable_password()
            user.save(update_fields=["password"])
            record("user.password_removed", user.username)


def _verified_email(claims: Mapping[str, Any]) -> str:
    """Entra ID has no `email_verified`. Its `xms_edov` says that the address's domain is verified as the tenant's."""
    email, verdict = claims.get("email"), claims.get("email_verified", claims.get("xms_edov"))
    is_verified = str(verdict).lower() in ("true", "1")
    return email.strip() if is_verified and isinstance(email, str) and email.isprintable() else ""


def _subject(value: object) -> str:
    if not (0 < len(subject := str(value)) <= 255 and subject.isprintable()):
        raise Invalid("A subject is from 1 to 255 printable characters.")
    return subject


def _issuer(provider: Provider) -> str:
    return provider.issuer.rstrip("/")
