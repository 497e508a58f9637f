"""An export's file: CSV or JSON Lines, whose last line is a signature of the SHA-256 of every byte before it."""

import csv
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from console.audit import signing
from console.text import for_terminal
from people.keys import Tampered
from sayso import codec

COLUMNS = (
    "at", "type", "actor", "agent", "tool", "subject", "decision", "policy", "policy_version", "approvers", "summary",
    "run", "seq", "step", "approval", "erased", "details", "hash",
)  # fmt: skip
ALTERED, ENDED, SIGNED = "export.altered", "export.ended", "export.signed"
LONGEST_CELL = 32_000
"""Excel holds 32,767 characters in a cell, and reads what is over as the start of another row."""
_CHUNK = 1 << 16
_HARMLESS = re.compile(r"\w[\w.:+-]{0,200}", re.ASCII)
# Also after a semicolon or a tab, where a spreadsheet that is set to split at those begins a cell.
_FORMULA = re.compile(r"""(^|[;\t])(?=[\s"]*[=+\-@＝＋－＠])""")


@dataclass(frozen=True)
class Format:
    media_type: str
    header: str
    line: Callable[[dict[str, Any]], str]
    details: Callable[[str], str]
    """The JSON in the `details` of a line."""

    def signature_line(self, signature: str) -> bytes:
        """With a prefix, or a signature that starts with a plus sign would be taken for a formula."""
        return self.line({"type": SIGNED, "summary": f"ed25519:{signature}"}).encode()


def _json_line(row: dict[str, Any]) -> str:
    return codec.dumps({name: _plain(row.get(name)) for name in COLUMNS}, separators=(",", ":")) + "\n"


def _csv_line(row: dict[str, Any]) -> str:
    """Always one line. Every cell is quoted, which the `csv` module would do only into a file."""
    return ",".join([_cell(_plain(row.get(name))) for name in COLUMNS]) + "\r\n"


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value or None
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="microseconds")
    return codec.exact(value)


def _cell(value: Any) -> str:
    if value is None or value is False:
        return '""'
    if isinstance(value, str) and _HARMLESS.fullmatch(value):  # Most cells, and several times as quick.
        return f'"{value}"'
    if type(value) is int and value >= 0:
        return f'"{value}"'
    if isinstance(value, list):
        value = " ".join(map(str, value))
    text = value if isinstance(value, str) else codec.dumps(value, ensure_ascii=False)
    # Each pattern costs more than all the rest, so it is spared the text in which it cannot match.
    if not (text.isascii() and text.isprintable()):
        text = for_terminal(text.replace("\r\n", " ").replace("\n", " "))
    if ";" in text or "\t" in text or _FORMULA.match(text):
        text = _FORMULA.sub(r"\1'", text)
    if len(text) > LONGEST_CELL // 2 and len(units := text.encode("utf-16-le")) > 2 * LONGEST_CELL:
        text = units[: 2 * LONGEST_CELL].decode("utf-16-le", "ignore") + "… (cut: JSON Lines has all of it)"
    return '"' + text.replace('"', '""') + '"'


FORMATS = {
    "csv": Format(
        "text/csv; charset=utf-8",
        "\ufeff" + ",".join(COLUMNS) + "\r\n",  # Without the mark, Excel does not read it as UTF-8.
        _csv_line,
        lambda line: next(csv.reader([line]))[COLUMNS.index("details")],
    ),
    "jsonl": Format("application/jsonl", "", _json_line, lambda line: json.dumps(json.loads(line)["details"])),
}


def signed(rows: Iterable[dict[str, Any]], format: Format) -> Iterator[bytes]:
    digest, chunk = hashlib.sha256(), bytearray(format.header.encode())
    for row in rows:
        chunk += format.line(row).encode()
        if len(chunk) >= _CHUNK:
            digest.update(chunk)
            yield bytes(chunk)
            chunk.clear()
    digest.update(chunk)
    yield bytes(chunk) + format.signature_line(signing.sign(digest.digest()))


def check(lines: Iterable[bytes], key: Ed25519PublicKey) -> dict[str, Any]:
    """What a signed export says of itself in its `export.ended` row. It needs neither a database nor a secret."""
    digest, before, last = hashlib.sha256(), b"", b""
    for line in lines:
        digest.update(last)
        before, last = last, line
    found = re.search(f"ed25519:({signing.SIGNATURE})".encode(), last)
    signature = found[1].decode() if found else ""
    format = next((each for each in FORMATS.values() if each.signature_line(signature) == last), None)
    if format is None or not signature:
        raise Tampered(
            "Its last line is not a signature as Sayso writes one. It was cut short, added to, or saved again by "
            "another program. Check the file exactly as it was exported."
        )
    if not signing.is_signed(key, digest.digest(), signature):
        raise Tampered("Its signature does not fit: it was altered, or the key is that of another installation.")
    return dict(json.loads(format.details(before.decode())))
