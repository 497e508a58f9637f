"""The installation's keys: where they come from, and how they wrap other keys. `sayso.crypto` has the algorithms.

`SAYSO_ENCRYPTION_KEYS` only ever wraps other keys: one per run, and three permanent ones for MACs, keyed hashes and the
admin chain. So changing it means wrapping those again, not rewriting any event.

This is in `people` because the permanent keys are stored in `Installation`, beside the head of the admin chain.
"""

import base64
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings

from people.models import Installation
from sayso.crypto import Cipher, Keyring
from sayso.exceptions import Misconfigured

ID_LENGTH = 4
INSTALLATION = "the installation"
"""The place of the permanent keys."""


_wrappers: dict[bytes, Cipher] = {}
"""Every key that this process has known, by its id: a row that was read before a rotation can be opened after it."""


def parse_keys(texts: Sequence[str]) -> list[bytes]:
    """Decode the configured keys, or raise `Misconfigured`."""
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
    """Return the file in which an embedded installation keeps its keys, or None if it is given them."""
    is_own = settings.SAYSO_EMBEDDED and not settings.SAYSO_KEYS_ARE_GIVEN
    return settings.SAYSO_DATA / "encryption.key" if is_own else None


def configured() -> Sequence[str]:
    """Return the configured keys, the current one first.

    Their file is looked at each time, since a rotation changes it while the server runs.
    """
    if file := own_file():
        with suppress(OSError):
            found = file.stat()
            return _read(file, (found.st_ino, found.st_mtime_ns, found.st_size))
    return tuple(settings.SAYSO_ENCRYPTION_KEYS)


@lru_cache(maxsize=1)
def _read(file: Path, version: object) -> Sequence[str]:
    return tuple(file.read_text(encoding="utf-8-sig").replace(",", " ").split())


def ids() -> list[bytes]:
    """Return the short ids of the configured keys, in their order. Whatever a key wraps starts with its id."""
    return _load(configured())


@lru_cache(maxsize=1)
def _load(texts: Sequence[str]) -> list[bytes]:
    found = {hashlib.sha256(key).digest()[:ID_LENGTH]: Cipher(key) for key in parse_keys(texts)}
    _wrappers.update(found)
    return list(found)


def wrap(key: bytes, place: str) -> bytes:
    """Encrypt a key under the current configured key."""
    key_id = ids()[0]
    return key_id + _wrappers[key_id].seal(key, place)


def unwrap(wrapped: bytes, place: str) -> bytes:
    """Decrypt a key with whichever configured key wrapped it."""
    if (key_id := wrapped[:ID_LENGTH]) not in _wrappers and key_id not in ids():
        raise Misconfigured(
            f"No key in SAYSO_ENCRYPTION_KEYS fits this database (needed for {place}). "
            "Give the key that it was written with; an older key may follow the current one, after a comma."
        )
    return _wrappers[key_id].open(wrapped[ID_LENGTH:], place)


def rewrap(wrapped: bytes, place: str) -> bytes:
    return wrap(unwrap(wrapped, place), place)


def new_secrets() -> bytes:
    """Return new permanent keys, wrapped. A released migration imports this, so it must stay here."""
    return wrap(os.urandom(96), INSTALLATION)


@cache
def keyring() -> Keyring:
    """Return the installation's permanent keys, which are read once in each process."""
    return Keyring(unwrap(bytes(Installation.objects.get().wrapped_secrets), INSTALLATION))


def forget() -> None:
    """Drop every key that this process has read, so that it starts again from the configured ones."""
    _wrappers.clear()
    _load.cache_clear()
    keyring.cache_clear()
