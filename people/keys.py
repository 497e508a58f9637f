"""The installation's keys, and the sealing and hashing done with them.

`SAYSO_ENCRYPTION_KEYS` only ever wraps other keys: one per run, and three permanent ones for MACs, keyed hashes and
the admin chain. So changing it means wrapping those again, not rewriting any event.
"""

import base64
import hashlib
import hmac
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

from people.models import Installation
from sayso import codec
from sayso.exceptions import Misconfigured, Refusal

ID_LENGTH = 4
INSTALLATION = "the installation"
"""The place of the permanent keys."""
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


_wrappers: dict[bytes, Cipher] = {}
"""Every key that this process has known, by its id: a row that was read before a rotation can be opened after it."""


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


def own_file() -> Path | None:
    """Where an embedded installation keeps its keys, unless it is given them."""
    is_own = settings.SAYSO_EMBEDDED and not settings.SAYSO_KEYS_ARE_GIVEN
    return settings.SAYSO_DATA / "encryption.key" if is_own else None


def configured() -> Sequence[str]:
    """The current one first. A file is looked at each time, since a rotation changes it while the server runs."""
    if file := own_file():
        with suppress(OSError):
            found = file.stat()
            return _read(file, (found.st_ino, found.st_mtime_ns, found.st_size))
    return tuple(settings.SAYSO_ENCRYPTION_KEYS)


@lru_cache(maxsize=1)
def _read(file: Path, version: object) -> Sequence[str]:
    return tuple(file.read_text(encoding="utf-8-sig").replace(",", " ").split())


def ids() -> list[bytes]:
    """The short ids of the configured keys, in their order. Whatever a key wraps starts with its id."""
    return _load(configured())


@lru_cache(maxsize=1)
def _load(texts: Sequence[str]) -> list[bytes]:
    found = {hashlib.sha256(key).digest()[:ID_LENGTH]: Cipher(key) for key in parse_keys(texts)}
    _wrappers.update(found)
    return list(found)


def wrap(key: bytes, place: str) -> bytes:
    key_id = ids()[0]
    return key_id + _wrappers[key_id].seal(key, place)


def unwrap(wrapped: bytes, place: str) -> bytes:
    if (key_id := wrapped[:ID_LENGTH]) not in _wrappers and key_id not in ids():
        raise Misconfigured(
            f"No key in SAYSO_ENCRYPTION_KEYS fits this database (needed for {place}). "
            "Give the key that it was written with; an older key may follow the current one, after a comma."
        )
    return _wrappers[key_id].open(wrapped[ID_LENGTH:], place)


def rewrap(wrapped: bytes, place: str) -> bytes:
    return wrap(unwrap(wrapped, place), place)


def new_secrets() -> bytes:
    return wrap(os.urandom(96), INSTALLATION)


class Keyring:
    def __init__(self, secrets: bytes) -> None:
        # Copying a keyed state is quicker than `hmac.digest`, which also lets go of the interpreter's lock.
        self._mac, self._hash = hmac.new(secrets[:32], digestmod="sha256"), hmac.new(secrets[32:64], digestmod="sha256")
        self.admin = Cipher(secrets[64:])

    def mac(self, *parts: object) -> bytes:
        return _digest(self._mac, _join(parts))

    def keyed_hash(self, *values: object) -> str:
        """Lets a query find equal values without the database learning them."""
        return _digest(self._hash, codec.fingerprint(list(values)))[:16].hex()


def _digest(keyed: hmac.HMAC, message: bytes) -> bytes:
    state = keyed.copy()
    state.update(message)
    return state.digest()


@cache
def keyring() -> Keyring:
    return Keyring(unwrap(bytes(Installation.objects.get().wrapped_secrets), INSTALLATION))


def forget() -> None:
    """Drop every key that this process has read, so that it starts again from the configured ones."""
    _wrappers.clear()
    _load.cache_clear()
    keyring.cache_clear()


def link(previous: bytes, columns: Sequence[object], payload: bytes) -> bytes:
    """An event's hash: over the one before, its clear columns and its ciphertext as stored."""
    return hashlib.sha256(_join([previous.hex(), *columns, len(payload)]) + payload).digest()


def _join(parts: Sequence[object]) -> bytes:
    """Each part as its length, a colon and its text. None is empty."""
    joined = ""
    for part in parts:
        text = part if type(part) is str else "" if part is None else f"{part}"
        joined += f"{len(text)}:{text}" if text else "0:"
    return joined.encode()
