"""The installation's Ed25519 key, which signs seals and exports. Checking a signature needs only its public half."""

import base64

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from people.keys import keyring
from people.refusals import Invalid

SIGNATURE = "[A-Za-z0-9+/]{86}=="
"""What `sign` returns, as a pattern."""


def sign(message: bytes) -> str:
    return base64.b64encode(_private_key().sign(message)).decode()


def is_signed(key: Ed25519PublicKey, message: bytes, signature: str) -> bool:
    try:
        key.verify(base64.b64decode(signature), message)
    except InvalidSignature:
        return False
    return True


def public_key() -> Ed25519PublicKey:
    return _private_key().public_key()


def public_pem() -> str:
    return (
        public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
    )


def read_public_key(pem: str) -> Ed25519PublicKey:
    try:
        key = serialization.load_pem_public_key(pem.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise Invalid("That is not an Ed25519 public key in PEM form. `sayso audit key` prints the installation's.")
    return key


def _private_key() -> Ed25519PrivateKey:
    """Derived from a permanent key, so that it outlasts a rotation and an auditor need fetch it only once."""
    return Ed25519PrivateKey.from_private_bytes(keyring().mac("signing key"))
