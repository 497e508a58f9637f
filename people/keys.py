"""The installation's keys, and the sealing and hashing done with them.

`SAYSO_ENCRYPTION_KEYS` only ever wraps other keys: one per run, and three permanent ones for MACs, keyed hashes and
the admin chain. So changing it means wrapping those again, not rewriting any event.
"""

import base64
import hashlib
import hmac
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

from people.models import Installation
from people.refusals import Misconfigured, Refusal
from sayso import codec

_NONCE = 12


class Tampered(Refusal):
    """Stored records do not match their hashes, so nothing is built on them."""

    status = 409
    title = "The record was altered"


class Cipher:
    """AES-GCM. `place` ties a ciphertext to where it is stored, so that it cannot be moved elsewhere."""

    def __init__(self, key: bytes) -> None:
        self._aes = AESGCM(key)

    def seal(self, clear: bytes, place: str) -> bytes:
        nonce = os.urandom(_NONCE)
        return nonce + self._aes.encrypt(nonce, clear, place.encode())

    def open(self, sealed: bytes, place: str) -> bytes:
        try:
            return self._aes.decrypt(sealed[:_NONCE], sealed[_NONCE:], place.encode())
        except (InvalidTag, ValueError):
            raise Tampered(f"The stored data of {place} cannot be decrypted: it was altered.") from None


def parse_keys(texts: Sequence[str]) -> list[bytes]:
    if not texts:
        raise Misconfigured("SAYSO_ENCRYPTION_KEYS is not set. Make a key with `sayso keys generate` and keep it safe.")
    keys = []
    for number, text in enumerate(texts, 1):
        try:
            key = base64.urlsafe_b64decode(text + "==")
        except ValueError:
            key = b""
        if len(key) != 32:
            raise Misconfigured(
                f"Key {number} in SAYSO_ENCRYPTION_KEYS is not 32 bytes in URL-safe base64. "
                "`sayso keys generate` makes one."
            )
        keys.append(key)
    return keys


@cache
def _wrappers() -> dict[bytes, Cipher]:
    """The configured keys by their short id, the current one first."""
    return {hashlib.sha256(key).digest()[:4]: Cipher(key) for key in parse_keys(settings.SAYSO_ENCRYPTION_KEYS)}


def wrap(key: bytes, place: str) -> bytes:
    key_id, cipher = next(iter(_wrappers().items()))
    return key_id + cipher.seal(key, place)


def unwrap(wrapped: bytes, place: str) -> bytes:
    if (cipher := _wrappers().get(wrapped[:4])) is None:
        raise Misconfigured(
            f"No key in SAYSO_ENCRYPTION_KEYS fits this database (needed for {place}). "
            "Give the key that it was written with; an older key may follow the current one, after a comma."
        )
    return cipher.open(wrapped[4:], place)


def new_secrets() -> bytes:
    return wrap(os.urandom(96), "the installation")


@dataclass(frozen=True)
class Keyring:
    mac_key: bytes = field(repr=False)
    hash_key: bytes = field(repr=False)
    admin: Cipher

    def mac(self, *parts: object) -> bytes:
        return hmac.digest(self.mac_key, _join(parts), "sha256")

    def keyed_hash(self, *values: object) -> str:
        """Lets a query find equal values without the database learning them."""
        return hmac.digest(self.hash_key, codec.fingerprint(list(values)), "sha256")[:16].hex()


@cache
def keyring() -> Keyring:
    secrets = unwrap(bytes(Installation.objects.get().wrapped_secrets), "the installation")
    return Keyring(secrets[:32], secrets[32:64], Cipher(secrets[64:]))


def link(previous: bytes, columns: Sequence[object], payload: bytes) -> bytes:
    """An event's hash: over the one before, its clear columns and its ciphertext as stored."""
    return hashlib.sha256(_join([previous.hex(), *columns, len(payload)]) + payload).digest()


def _join(parts: Sequence[object]) -> bytes:
    texts = ["" if part is None else str(part) for part in parts]
    return "".join([f"{len(text)}:{text}" for text in texts]).encode()
