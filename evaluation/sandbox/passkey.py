"""A passkey in software, with which a sandbox's made-up approvers sign where a policy says `confirm: passkey`.

It is registered and verified like any other, so `decide` has no exception for a sandbox. Its key is made afresh in each
process, and only the sandbox's own database ever learns of it.
"""

import hashlib
import json
from functools import cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from approvals.answering.signing import PasskeyAnswer, Request
from people.accounts import find_user
from people.signin import passkeys
from people.signin.ceremonies import encode
from people.signin.relying_party import RelyingParty, host_name

_PRESENT_AND_VERIFIED, _HAS_KEY = 0x05, 0x40
_BROWSER = "sandbox"


def sign(request: Request) -> PasskeyAnswer:
    """Sign as the person who is asked, giving them a passkey first if they have none."""
    party, user = RelyingParty(host_name(), f"https://{host_name()}"), find_user(request.actor.name)
    credential = hashlib.sha256(_key().public_key().public_bytes_raw() + user.username.encode()).digest()
    if not user.passkeys.filter(credential_id=encode(credential)).exists():
        challenge = passkeys.creation_options(party, _BROWSER, user)["challenge"]
        passkeys.add(party, _BROWSER, user, _registration(party, credential, challenge), "Sandbox", "127.0.0.1")
    client, data = _client_data(party, "get", encode(request.statement.challenge)), _authenticator_data(party)
    signature = _key().sign(data + hashlib.sha256(client).digest())
    return PasskeyAnswer(party, _answer(credential, clientDataJSON=client, authenticatorData=data, signature=signature))


@cache
def _key() -> Ed25519PrivateKey:
    return Ed25519PrivateKey.generate()


def _registration(party: RelyingParty, credential: bytes, challenge: str) -> str:
    from webauthn.helpers import encode_cbor  # It is slow to import, and few sandboxes need it.

    cose_key = encode_cbor({1: 1, 3: -8, -1: 6, -2: _key().public_key().public_bytes_raw()})
    data = _authenticator_data(party, _HAS_KEY) + bytes(16) + len(credential).to_bytes(2) + credential + cose_key
    attestation = encode_cbor({"fmt": "none", "attStmt": {}, "authData": data})
    return _answer(credential, clientDataJSON=_client_data(party, "create", challenge), attestationObject=attestation)


def _client_data(party: RelyingParty, ceremony: str, challenge: str) -> bytes:
    return json.dumps({"type": f"webauthn.{ceremony}", "challenge": challenge, "origin": party.origin}).encode()


def _authenticator_data(party: RelyingParty, flags: int = 0) -> bytes:
    return hashlib.sha256(party.id.encode()).digest() + bytes([_PRESENT_AND_VERIFIED | flags]) + bytes(4)


def _answer(credential: bytes, **response: bytes) -> str:
    encoded, name = {field: encode(value) for field, value in response.items()}, encode(credential)
    return json.dumps({"id": name, "rawId": name, "type": "public-key", "response": encoded})
