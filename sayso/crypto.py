"""Encryption, MACs and chained hashes, as Sayso stores them. The keys themselves come from `people.keys`."""

import hashlib
import hmac
import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from sayso import codec
from sayso.exceptions import Tampered

_NONCE_BYTES = 12


class Cipher:
    """AES-GCM under one key. `place` ties a ciphertext to where it is stored, so that it cannot be moved elsewhere."""

    def __init__(self, key: bytes) -> None:
        self._aes = AESGCM(key)

    def seal(self, clear: bytes, place: str) -> bytes:
        """Encrypt, and return the nonce followed by the ciphertext."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, clear, place.encode())

    def open(self, sealed: bytes, place: str) -> bytes:
        """Decrypt what `seal` returned for the same place, or raise `Tampered`."""
        try:
            return self._aes.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], place.encode())
        except (InvalidTag, ValueError):
            raise Tampered(f"The stored data of {place} cannot be decrypted: it was altered.") from None


class Keyring:
    """An installation's three permanent keys: for MACs, for keyed hashes, and for encrypting the admin chain."""

    def __init__(self, secrets: bytes) -> None:
        # Copying a keyed state is quicker than `hmac.digest`, which also lets go of the interpreter's lock.
        self._mac, self._hash = hmac.new(secrets[:32], digestmod="sha256"), hmac.new(secrets[32:64], digestmod="sha256")
        self.admin = Cipher(secrets[64:])

    def mac(self, *parts: object) -> bytes:
        """Return the HMAC of some values, which shows whether a stored row was altered."""
        return _digest(self._mac, _join(parts))

    def keyed_hash(self, *values: object) -> str:
        """Return a hash that lets a query find equal values without the database learning them."""
        return _digest(self._hash, codec.fingerprint(list(values)))[:16].hex()


def _digest(keyed: hmac.HMAC, message: bytes) -> bytes:
    state = keyed.copy()
    state.update(message)
    return state.digest()


def chain_hash(previous: bytes, columns: Sequence[object], payload: bytes) -> bytes:
    """Return an event's hash, over the previous hash, its clear columns and its ciphertext as stored."""
    return hashlib.sha256(_join([previous.hex(), *columns, len(payload)]) + payload).digest()


def _join(parts: Sequence[object]) -> bytes:
    """Join parts unambiguously, each as its length, a colon and its text. None is empty."""
    joined = ""
    for part in parts:
        text = part if type(part) is str else "" if part is None else f"{part}"
        joined += f"{len(text)}:{text}" if text else "0:"
    return joined.encode()
