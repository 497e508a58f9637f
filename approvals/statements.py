"""What a passkey signs when someone approves a call, and how an export shows that without giving away a secret.

The challenge is the hash of a statement, which holds the hash of the call's arguments and preview. That is a tree of
salted hashes, so any part can be withheld later, as when a redaction pattern is added, and the rest still checks.
docs/reference/signed-approvals.md specifies the format. Nothing here uses the database or a key.
"""

import hashlib
import hmac
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from runs.redaction.patterns import MASK
from sayso import codec

FORMAT = "sayso-approval-1"

Disclosure = str | dict[str, Any]
"""The seed of a value that is shown whole. For any other, the disclosures of its `parts` and its `hidden` hashes."""


@dataclass(frozen=True, kw_only=True)
class Statement:
    """One person's approval of one call."""

    approval: str
    run: str
    tool: str
    policy: str
    policy_version: int
    signer: str
    decision: str
    nonce: str
    content: str
    """The hash of the arguments and the preview."""

    @property
    def challenge(self) -> bytes:
        return hashlib.sha256(_canonical({"format": FORMAT, **asdict(self)})).digest()


def content_of(args: Any, preview: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the arguments and the preview as the JSON that is signed.

    Masking drops a preview's `diff_digest` and fills in some empty fields, so neither is part of it.
    """
    fields = codec.exact(preview or {})
    kept = {name: value for name, value in fields.items() if name != "diff_digest" and value not in (None, [], {})}
    return {"args": codec.exact(args), "preview": kept}


def digest(value: Any, seed: bytes) -> bytes:
    """Return the hash of a JSON value. Without the seed, no guess at the value can be tried against it."""
    if not (parts := _parts(value)):
        return hashlib.sha256(b"=" + seed + _canonical(value)).digest()
    return _joined(value, [_entry(name, digest(part, _seed_of(name, seed))) for name, part in parts.items()])


def disclose(value: Any, shown: Any, seed: bytes) -> Disclosure:
    """Return what it takes to work out `digest(value, seed)` from `shown`, which is the value masked."""
    if _canonical(value) == _canonical(shown):
        return seed.hex()
    parts, hidden, visible = {}, [], _parts(shown)
    for name, part in _parts(value).items():
        own = _seed_of(name, seed)
        if name in visible and _is_partly_shown(part, visible[name]):
            parts[name] = disclose(part, visible[name], own)
        else:
            hidden.append(_entry(name, digest(part, own)).hex())
    return {"parts": parts, "hidden": sorted(hidden)}


def digest_disclosed(shown: Any, disclosure: Disclosure) -> tuple[bytes, int]:
    """Return the hash of the value that `shown` is the masked form of, and how many of its parts are hidden.

    Raise `ValueError` if a part is passed off as hidden that is not masked, or is left out.
    """
    if isinstance(disclosure, str):
        return digest(shown, _hash_from(disclosure)), 0
    visible, entries = _parts(shown), [_hash_from(each) for each in disclosure["hidden"]]
    masked = [[name, part] for name, part in visible.items() if name not in disclosure["parts"]]
    is_accounted_for = 0 < len(masked) <= len(entries) or not (masked or entries)  # Masking can merge two labels.
    if not is_accounted_for or not all(MASK in codec.as_text(each) for each in masked):
        raise ValueError("What is said to be hidden is not what is masked.")
    count = len(entries)
    for name in visible.keys() & disclosure["parts"].keys():
        found, hidden = digest_disclosed(visible[name], disclosure["parts"][name])
        entries.append(_entry(name, found))
        count += hidden
    return _joined(shown, entries), count


def _is_partly_shown(value: Any, shown: Any) -> bool:
    return type(value) is type(shown) if _parts(value) else _canonical(value) == _canonical(shown)


def _parts(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(position): item for position, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _seed_of(name: str, seed: bytes) -> bytes:
    return hmac.digest(seed, _canonical(name), "sha256")


def _entry(name: str, of_part: bytes) -> bytes:
    return hashlib.sha256(b":" + of_part + _canonical(name)).digest()


def _joined(whole: Any, entries: list[bytes]) -> bytes:
    return hashlib.sha256((b"[" if isinstance(whole, list) else b"{") + b"".join(sorted(entries))).digest()


def _hash_from(text: str) -> bytes:
    """A longer seed could take in the first digits of a number, and so pass 1500 off as 500."""
    if len(found := bytes.fromhex(text)) != hashlib.sha256().digest_size:
        raise ValueError("A seed or a hash has 32 bytes.")
    return found


def _canonical(value: Any) -> bytes:
    if type(value) in (str, int, float):  # Most values, and several times as quick.
        return json.dumps(value).encode()
    return codec.dumps(value, sort_keys=True, separators=(",", ":")).encode()
