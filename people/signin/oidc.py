"""Single sign-on through OpenID Connect."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import DjangoOAuth2App, OAuth
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from joserfc.errors import JoseError

from people import accounts
from people.admin_chain import admin_change
from people.models import User
from people.provider import Provider
from people.roles import Actor, Role
from people.signin import passkeys
from sayso.exceptions import Conflict, Forbidden, Invalid, Misconfigured

log = logging.getLogger(__name__)


# Matching the provider's identities to accounts.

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
    """Return the identity in the provider's claims.

    Claims that leave out the person's groups because there are too many are refused, not read as having none.
    """
    if withheld := provider.withheld(claims):
        raise Forbidden(
            f"The provider left out your `{withheld}`, as Entra ID does for someone in more than 200 groups, so your "
            "rights cannot be worked out. Nothing was changed. Ask an admin to have it send only the groups that are "
            "assigned to the application."
        )
    roles, groups = sorted(provider.roles_for(claims)), sorted(provider.groups_for(claims))
    return Identity(_clean_subject(claims["sub"]), _verified_email(claims), roles, groups)


def find_or_add_user(provider: Provider, identity: Identity, claims: Mapping[str, Any]) -> User:
    """Return the user with this identity, or add one. An existing account is left as it is for `sync_account`."""
    with admin_change(_PROVIDER):
        return _account_of(provider, identity) or _apply_identity(provider, _add_user(claims, identity), identity)


def roles_of(provider: Provider, user: User, identity: Identity) -> list[str]:
    """Return the roles that the person would have once signed in."""
    return identity.roles if provider.roles else list(user.roles)


def sync_account(user: User, identity: Identity) -> User:
    """Link the account and bring it into line with the provider. Call this once nothing can refuse the sign-in."""
    provider = settings.SAYSO_OIDC
    with admin_change(_PROVIDER):
        if not provider or (found := _account_of(provider, identity)) is None or found.pk != user.pk:
            raise Forbidden("Your account was changed while you were signing in. Start again.")
        return _apply_identity(provider, found, identity)


def _account_of(provider: Provider, identity: Identity) -> User | None:
    return user_with_subject(provider, identity.subject) or _with_email(provider, identity.email)


def _apply_identity(provider: Provider, user: User, identity: Identity) -> User:
    name = link_identity(_PROVIDER, user.username, identity.subject).username
    groups = (user.as_actor().groups - provider.mapped_groups) | set(identity.groups)
    accounts.set_user(_PROVIDER, name, roles=roles_of(provider, user, identity), groups=groups)
    with suppress(Invalid):
        accounts.set_email(_PROVIDER, name, identity.email or user.email)
    _remove_password(user)
    return accounts.find_user(name)


def user_with_subject(provider: Provider, subject: str) -> User | None:
    """Return the user who is linked to this subject at the provider, or None."""
    return User.objects.filter(sso_issuer=_issuer(provider), sso_subject=subject).first()


def link_identity(actor: Actor, name: str, subject: str) -> User:
    """Link a person to their subject at the provider. An empty subject unlinks them."""
    actor.require(Role.ADMIN, "link someone to the provider")
    provider, subject = settings.SAYSO_OIDC, subject and _clean_subject(subject)
    issuer = _issuer(provider) if provider and subject else ""
    with admin_change(actor) as record:
        user = accounts.find_user(name)
        if (user.sso_issuer, before := user.sso_subject) != (issuer, subject):
            if provider and subject and (other := user_with_subject(provider, subject)):
                raise Conflict(f"That subject is linked to {other.username} already.")
            user.sso_issuer, user.sso_subject = issuer, subject
            user.save(update_fields=["sso_issuer", "sso_subject"])
            accounts.require_remaining_admin(actor, user)
            record("user.linked" if subject else "user.unlinked", user.username, issuer=issuer, sub=subject or before)
            if before:
                accounts.end_sessions(actor, name, reason="no longer linked to that identity")
                accounts.access_reset.send(User, user=user, record=record, reason="no longer linked to that identity")
                if user.passkeys.exists():  # They would let the former identity in, with no provider to refuse it.
                    passkeys.reset(actor, name, reason="no longer linked to that identity")
    return user


def _with_email(provider: Provider, email: str) -> User | None:
    """Return the account that an admin gave this address, if there is just one and it has no other subject here."""
    # Compared here, since a database may fold letters that only look alike.
    candidates = User.objects.filter(email__iexact=email).exclude(sso_issuer=_issuer(provider)) if email else []
    found = [user for user in candidates if user.email.encode().lower() == email.encode().lower()]
    return found[0] if len(found) == 1 else None


def _add_user(claims: Mapping[str, Any], identity: Identity) -> User:
    """Add an account for someone who signs in for the first time, or raise `Forbidden`."""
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
    """Remove the user's password, which would let them in after the provider has stopped doing so."""
    if user.has_usable_password():
        with admin_change(_PROVIDER) as record:
            user.set_unusable_password()
            user.save(update_fields=["password"])
            record("user.password_removed", user.username)


def _verified_email(claims: Mapping[str, Any]) -> str:
    """Return the email address if the provider has verified it, or else an empty string.

    Entra ID has no `email_verified`. Its `xms_edov` says that the address's domain is verified as the tenant's.
    """
    email, verdict = claims.get("email"), claims.get("email_verified", claims.get("xms_edov"))
    is_verified = str(verdict).lower() in ("true", "1")
    return email.strip() if is_verified and isinstance(email, str) and email.isprintable() else ""


def _clean_subject(value: object) -> str:
    if not (0 < len(subject := str(value)) <= 255 and subject.isprintable()):
        raise Invalid("A subject is from 1 to 255 printable characters.")
    return subject


def _issuer(provider: Provider) -> str:
    return provider.issuer.rstrip("/")


# OpenID Connect's code flow, with PKCE. Authlib checks the state, and the ID token's signature, audience and nonce.

_ALGORITHMS = "id_token_signing_alg_values_supported"
_ADVICE = {
    "access_denied": "The provider did not let you in, or you cancelled.",
    "mismatching_state": "This sign-in was begun in another browser, or has been used or has expired. Start again.",
    "invalid_client": "The provider refused Sayso. An admin should check SAYSO_OIDC_CLIENT_ID and its secret.",
}


def redirect_to_provider(request: HttpRequest, provider: Provider, callback: str) -> HttpResponse:
    with _client(provider) as client:
        response: HttpResponse = client.authorize_redirect(request, callback)
        return response


def claims_from(request: HttpRequest, provider: Provider) -> dict[str, Any]:
    """Finish the code flow and return the verified claims. The provider's tokens go no further than this function."""
    with _client(provider) as client:
        expected = {"iss": client.server_metadata["issuer"], "aud": provider.client_id}
        checks = {claim: {"essential": True, "values": [value]} for claim, value in expected.items()}
        token = client.authorize_access_token(request, claims_options=checks)
        if "id_token" not in token:
            raise Forbidden("The provider sent no ID token. An admin should allow Sayso the `openid` scope.")
        claims = dict(token["userinfo"])
        if not client.server_metadata.get("userinfo_endpoint"):
            return claims
        # Some providers put only the subject in the ID token. Okta puts the address there, but not that it is verified.
        if "email" not in claims or provider.absent(claims):
            return _with_userinfo(client, token, claims)
        if not claims.keys() & {"email_verified", "xms_edov"}:
            try:
                return _with_userinfo(client, token, claims)
            except OSError as error:  # Their rights are known, so only their address goes unverified.
                log.warning("The provider did not say whether an address is verified: %.300r", error)
        return claims


def _with_userinfo(client: DjangoOAuth2App, token: Any, claims: dict[str, Any]) -> dict[str, Any]:
    more = dict(client.userinfo(token=token))
    if more.get("sub") != claims["sub"]:
        raise ValueError("The provider's user information is about another subject.")
    # Whether an address is verified counts only from the source that gave that address.
    other = more if "email" in claims else claims
    if more.get("email") != claims.get("email"):
        other.pop("email_verified", None)
        other.pop("xms_edov", None)
    return more | claims


@contextmanager
def _client(provider: Provider) -> Iterator[DjangoOAuth2App]:
    """Yield a client of the provider, and turn its errors into refusals.

    It is made afresh for each request, so that a change of the provider's keys or endpoints needs no restart.
    """
    try:
        client = OAuth().register(
            "provider",
            client_id=provider.client_id,
            client_secret=provider.client_secret or None,
            server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": " ".join(provider.scopes), "code_challenge_method": "S256", "default_timeout": 10},
        )
        metadata = client.load_server_metadata()
        if str(metadata.get("issuer")).rstrip("/") != provider.issuer.rstrip("/"):
            raise ValueError(f"The provider calls itself {metadata.get('issuer')}.")
        metadata[_ALGORITHMS] = [name for name in metadata.get(_ALGORITHMS, []) if name != "none"] or ["RS256"]
        methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        if provider.client_secret and "client_secret_basic" not in methods:
            client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        yield client
    except (AuthlibBaseError, JoseError) as error:
        # Anyone can put words in the callback's address, so none of them is repeated on the page.
        if not (advice := _ADVICE.get(error.error or "")):
            log.warning("Single sign-on failed: %.200r", str(error))
        raise Forbidden(advice or "The provider's answer was not accepted. Sayso's log says why.") from None
    except (OSError, ValueError, RuntimeError, AttributeError) as error:
        log.warning("Single sign-on failed: %.300r", error)
        raise Misconfigured(
            "The provider did not answer as expected. Try again, or ask an admin to check SAYSO_OIDC_ISSUER."
        ) from None
