"""OpenID Connect's code flow, with PKCE. Authlib checks the state, and the ID token's signature, audience and nonce."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import DjangoOAuth2App, OAuth
from django.http import HttpRequest, HttpResponse
from joserfc.errors import JoseError

from people.provider import Provider
from people.refusals import Forbidden, Misconfigured

log = logging.getLogger(__name__)
_ALGORITHMS = "id_token_signing_alg_values_supported"
_ADVICE = {
    "access_denied": "The provider did not let you in, or you cancelled.",
    "mismatching_state": "This sign-in was begun in another browser, or has been used or has expired. Start again.",
    "invalid_client": "The provider refused Sayso. An admin should check SAYSO_OIDC_CLIENT_ID and its secret.",
}


def send_away(request: HttpRequest, provider: Provider, callback: str) -> HttpResponse:
    with _client(provider) as client:
        response: HttpResponse = client.authorize_redirect(request, callback)
        return response


def claims_from(request: HttpRequest, provider: Provider) -> dict[str, Any]:
    """What the provider vouches for. Its tokens go no further than this function."""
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
    """Made afresh for each request, so that a change of the provider's keys or endpoints needs no restart."""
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
