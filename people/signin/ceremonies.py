"""WebAuthn's two ceremonies, making a passkey and signing with one: what a browser is asked, and what it must answer.

Nothing here uses the database. `webauthn` is imported where it is needed, since that is slow and workers never need it.
"""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from people.signin.relying_party import RelyingParty
from sayso.exceptions import Invalid

TIMEOUT_SECONDS = 300
_MAX_ANSWER_LENGTH = 32_000
_MAX_ID_BYTES = 1023
_ALGORITHMS = (-8, -7, -257)
"""COSE's numbers for EdDSA, ES256 and RS256."""
_UNREADABLE = "The browser sent no answer from a passkey that Sayso can read. Passkeys need JavaScript. Try again."


def encode(data: bytes) -> str:
    """Return unpadded base64url, which is how WebAuthn's JSON and Sayso's records hold bytes."""
    return urlsafe_b64encode(data).decode().rstrip("=")


def decode(text: str) -> bytes:
    return urlsafe_b64decode(f"{text}==")


# Making a passkey.


@dataclass(frozen=True)
class Registration:
    credential_id: str
    public_key: str
    """In COSE form."""
    sign_count: int
    is_synced: bool


def creation_options(
    party: RelyingParty, challenge: bytes, handle: bytes, username: str, existing: Iterable[str]
) -> dict[str, Any]:
    """Return the options for a passkey that knows whose it is, and asks for a fingerprint, a face or a PIN."""
    return {
        "rp": {"id": party.id, "name": "Sayso"},
        "user": {"id": encode(handle), "name": username, "displayName": username},
        "challenge": encode(challenge),
        "pubKeyCredParams": [{"type": "public-key", "alg": each} for each in _ALGORITHMS],
        "excludeCredentials": [{"type": "public-key", "id": each} for each in existing],
        "authenticatorSelection": {
            "residentKey": "required",
            "requireResidentKey": True,
            "userVerification": "required",
        },
        "attestation": "none",
        "timeout": TIMEOUT_SECONDS * 1000,
    }


def check_registration(party: RelyingParty, challenge: bytes, answer: str) -> Registration:
    """Return the new passkey in a browser's answer, or raise `Invalid`."""
    from webauthn import helpers, verify_registration_response
    from webauthn.helpers.cose import COSEAlgorithmIdentifier

    with _refusing("The new passkey could not be verified. It must ask for a fingerprint, a face or a PIN."):
        found = verify_registration_response(
            credential=_bounded(answer),
            expected_challenge=challenge,
            expected_rp_id=party.id,
            expected_origin=party.origin,
            require_user_verification=True,
            supported_pub_key_algs=[COSEAlgorithmIdentifier(each) for each in _ALGORITHMS],
        )
        helpers.decoded_public_key_to_cryptography(helpers.decode_credential_public_key(found.credential_public_key))
        if len(found.credential_id) > _MAX_ID_BYTES:
            raise ValueError("The credential's id is longer than WebAuthn allows.")
    is_synced = found.credential_device_type == "multi_device"
    return Registration(encode(found.credential_id), encode(found.credential_public_key), found.sign_count, is_synced)


# Signing with one.


@dataclass(frozen=True)
class Assertion:
    """A passkey's signature. With the public key, the challenge and the relying party, anyone can check it again."""

    credential_id: str
    authenticator_data: str
    client_data_json: str
    signature: str


def request_options(party: RelyingParty, challenge: bytes, allowed: Iterable[str] = ()) -> dict[str, Any]:
    """Return the options for a signature by one of the allowed passkeys, or by any if none is named."""
    return {
        "rpId": party.id,
        "challenge": encode(challenge),
        "allowCredentials": [{"type": "public-key", "id": each} for each in allowed],
        "userVerification": "required",
        "timeout": TIMEOUT_SECONDS * 1000,
    }


def read_assertion(answer: str) -> tuple[Assertion, bytes | None]:
    """Return the unchecked assertion in a browser's answer, and the handle of the user whom it names, if any."""
    from webauthn.helpers import parse_authentication_credential_json

    with _refusing(_UNREADABLE):
        found = parse_authentication_credential_json(_bounded(answer))
    said = found.response
    parts = (found.raw_id, said.authenticator_data, said.client_data_json, said.signature)
    return Assertion(*map(encode, parts)), said.user_handle


def check_assertion(party: RelyingParty, challenge: bytes, assertion: Assertion, public_key: str) -> int:
    """Check that a verified person signed this challenge on this site. Return the sign count, or raise `Invalid`."""
    from webauthn import verify_authentication_response

    response = {
        "authenticatorData": assertion.authenticator_data,
        "clientDataJSON": assertion.client_data_json,
        "signature": assertion.signature,
    }
    names = {"id": assertion.credential_id, "rawId": assertion.credential_id, "type": "public-key"}
    with _refusing(
        f"The passkey's signature could not be verified. It must be made at {party.origin}, for this page, "
        "with a fingerprint, a face or a PIN."
    ):
        return verify_authentication_response(
            credential={**names, "response": response},
            expected_challenge=challenge,
            expected_rp_id=party.id,
            expected_origin=party.origin,
            credential_public_key=decode(public_key),
            credential_current_sign_count=0,  # The caller judges the count, once it knows that the signature is good.
            require_user_verification=True,
        ).new_sign_count


def challenge_in(answer: str) -> bytes:
    """Return the challenge that a browser says it answered, in either ceremony."""
    with _refusing(_UNREADABLE):
        client_data = json.loads(_bounded(answer))["response"]["clientDataJSON"]
        return decode(json.loads(decode(client_data))["challenge"])


def _bounded(answer: str) -> str:
    if len(answer) > _MAX_ANSWER_LENGTH:
        raise ValueError("The answer is too long.")
    return answer


@contextmanager
def _refusing(message: str) -> Iterator[None]:
    """Turn any error into `Invalid`. On malformed input the library lets through those of each parser that it uses."""
    try:
        yield
    except Exception as error:
        raise Invalid(message) from error
