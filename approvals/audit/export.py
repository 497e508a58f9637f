"""Exports the record as a signed file of CSV or JSON Lines.

The file's last line is a signature of the SHA-256 of every byte before it. Every chain is checked on the way, so that
nothing altered is vouched for.
"""

import csv
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Final

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.db.models import QuerySet

from approvals.answering.signing import seed_for
from approvals.audit import seals
from approvals.audit.search import TimeRange
from approvals.audit.signatures import signed_content
from approvals.statements import disclose
from people import admin_chain
from people.models import AdminEvent
from people.roles import Actor, Role
from people.signin import passkeys
from runs.journal import Journal, Record, Type
from runs.journal.swap import EVENT_COLUMNS
from runs.journal.values import StoredSignature
from runs.journal.walking import Row, walk
from runs.models import Run
from runs.redaction.masking import Mask, mask_of, masks
from sayso import codec
from sayso.exceptions import Misconfigured, Tampered
from sayso.text import for_terminal

# The file formats.

COLUMNS = (
    "at", "type", "actor", "agent", "tool", "subject", "decision", "policy", "policy_version", "approvers", "summary",
    "run", "seq", "step", "approval", "erased", "details", "hash",
)  # fmt: skip
ALTERED, ENDED, SIGNED = "export.altered", "export.ended", "export.signed"
LONGEST_CELL = 32_000
"""Excel holds 32,767 characters in a cell, and reads what is over as the start of another row."""
CHUNK_BYTES = 1 << 16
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
        """Return the last line.

        The prefix keeps a signature that starts with a plus sign from being read as a formula.
        """
        return self.line({"type": SIGNED, "summary": f"ed25519:{signature}"}).encode()


def _json_line(row: dict[str, Any]) -> str:
    return codec.dumps({name: _plain(row.get(name)) for name in COLUMNS}, separators=(",", ":")) + "\n"


def _csv_line(row: dict[str, Any]) -> str:
    """Return a row as exactly one line of CSV.

    Every cell is quoted, which the `csv` module would do only into a file.
    """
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
    """Yield the file in chunks, ending with its signature."""
    digest, chunk = hashlib.sha256(), bytearray(format.header.encode())
    for row in rows:
        chunk += format.line(row).encode()
        if len(chunk) >= CHUNK_BYTES:
            digest.update(chunk)
            yield bytes(chunk)
            chunk.clear()
    digest.update(chunk)
    yield bytes(chunk) + format.signature_line(seals.sign(digest.digest()))


def check(lines: Iterable[bytes], key: Ed25519PublicKey) -> dict[str, Any]:
    """Verify an export's signature, and return the details of its `export.ended` row.

    It needs neither a database nor a secret.
    """
    digest, before, last = hashlib.sha256(), b"", b""
    for line in lines:
        digest.update(last)
        before, last = last, line
    found = re.search(f"ed25519:({seals.SIGNATURE})".encode(), last)
    signature = found[1].decode() if found else ""
    format = next((each for each in FORMATS.values() if each.signature_line(signature) == last), None)
    if format is None or not signature:
        raise Tampered(
            "Its last line is not a signature as Sayso writes one. It was cut short, added to, or saved again by "
            "another program. Check the file exactly as it was exported."
        )
    if not seals.is_signed(key, digest.digest(), signature):
        raise Tampered("Its signature does not fit: it was altered, or the key is that of another installation.")
    return dict(json.loads(format.details(before.decode())))


# The rows.

_CLEAR = ("seq", "at", "type", "step", "tool", "actor", "approval")
_AUTHORITY: Final = ("decision", "policy", "policy_version", "approvers")


def runs_in(span: TimeRange) -> QuerySet[Run]:
    return Run.objects.filter(span.overlaps("created_at", "updated_at"))


class Export:
    """The record in a range of time, as a stream of flat rows.

    Making one is itself recorded. `advance` is called for each event that is checked, inside the span or not.
    """

    def __init__(
        self, actor: Actor, span: TimeRange, *, content: bool, advance: Callable[[], None] = lambda: None
    ) -> None:
        actor.require(Role.AUDITOR, "export the record")
        self._span, self._content, self._advance = span, content, advance
        self._terms = {"since": span.since, "until": span.until, "content": content}
        with admin_chain.admin_change(actor) as record:
            self._made = record("audit.exported", "the record", **self._terms)
        self.events = self.altered = 0
        self._passkeys: dict[str, list[dict[str, Any]]] = defaultdict(list)
        """For each passkey met so far, the rows of its coming and going that are not yet exported."""

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield the rows of the admin chain, and then of each run, oldest first."""
        yield {"at": self._made.at, "type": "export.began", "actor": self._made.actor, "details": self._terms}
        yield from self._counted(self._of_admin_chain(), None)
        for batch in walk(runs_in(self._span)):
            known: dict[str, Mask] = {}
            # Then each run is asked about by itself, so that the altered one alone is named.
            with suppress(Tampered, Misconfigured):
                known = masks(run for run, _ in batch)
            for run, rows in batch:
                yield from self._counted(self._of_run(run, rows, known.get(run.conversation)), run.id)
        counts = {"events": self.events, "altered": self.altered}
        yield {"type": ENDED, "details": {**self._terms, "made": self._made.at, **counts}}

    def _counted(self, rows: Iterator[dict[str, Any]], run_id: str | None) -> Iterator[dict[str, Any]]:
        try:
            for row in rows:
                self.events += 1
                yield row
        except (Tampered, Misconfigured) as error:  # A key that was altered looks like one that is missing.
            self.altered += 1
            yield {"type": ALTERED, "run": run_id, "summary": f"{error} Do not rely on this chain's rows above."}

    def _of_admin_chain(self) -> Iterator[dict[str, Any]]:
        for event in admin_chain.checked():
            self._advance()
            if event.at in self._span:
                yield _admin_row(event)
            if event.type in (passkeys.ADDED, passkeys.REMOVED):
                row = _admin_row(event)
                self._passkeys[row["details"]["credential_id"]] += [] if event.at in self._span else [row]

    def _of_passkey(self, signature: StoredSignature) -> Iterator[dict[str, Any]]:
        """Yield the rows that the export still lacks of the passkey that made a signature."""
        credential = signature["credential_id"]
        if credential not in self._passkeys and signature["chain_seq"] > self._made.seq:  # Added during the export.
            added = (_admin_row(event) for event in admin_chain.checked() if event.type == passkeys.ADDED)
            self._passkeys[credential] = [row for row in added if row["details"]["credential_id"] == credential]
        yield from self._passkeys[credential]
        self._passkeys[credential] = []

    def _of_run(self, run: Run, rows: Iterable[Row], mask: Mask | None) -> Iterator[dict[str, Any]]:
        journal, mask = Journal(run), mask or mask_of(run)
        shared = {"run": run.id, "agent": run.agent, "erased": bool(run.erased_at)}
        outside, to_sign = defaultdict[str, list[Any]](list), dict[str, Record]()
        for columns, payload, hash in journal.checked(rows):
            self._advance()
            stored = dict(zip(EVENT_COLUMNS, columns, strict=False))
            if stored["at"] in self._span:
                row = shared | {name: stored[name] for name in _CLEAR} | {"hash": hash.hex()}
                if run.erased_at:
                    yield row
                    continue
                # A signature can be checked only beside its approval's earlier events, whenever they were.
                earlier = [(each, journal.decode(*sealed)) for each, *sealed in outside.pop(stored["approval"], ())]
                for each, record in earlier if earlier and _must_be_signed(earlier[0][1]) else ():
                    yield from self._with_evidence(each, record, mask, to_sign)
                yield from self._with_evidence(row, journal.decode(columns, payload), mask, to_sign)
            elif self._content and stored["type"] in (Type.OPENED, Type.DECIDED):
                row = shared | {name: stored[name] for name in _CLEAR} | {"hash": hash.hex()}
                outside[stored["approval"]].append((row, columns, payload))

    def _with_evidence(
        self, row: dict[str, Any], record: Record, mask: Mask, to_sign: dict[str, Record]
    ) -> Iterator[dict[str, Any]]:
        """Yield an event's row. A signed vote follows its passkey's rows, and says how its values were hashed."""
        row = row | self._opened(shown := mask.record(record))
        if _must_be_signed(record):
            to_sign[record.approval] = record
        if self._content and record.type is Type.DECIDED and not record.copied and "signature" in record.data:
            opened, signature = to_sign[record.approval], record.data["signature"]
            whole = signed_content(opened.data, record.data)
            masked = signed_content(mask.record(opened).data, shown.data)
            disclosure = disclose(whole, masked, seed_for(signature["nonce"]))
            row["details"] = {**shown.data, "signature": {**signature, "disclosure": disclosure}}
            yield from self._of_passkey(signature)
        yield row

    def _opened(self, record: Record) -> dict[str, Any]:
        data = record.data
        if record.copied:  # Nothing was decided or done in this run.
            return {"details": {**data, "original": [record.type, record.at]}} if self._content else {}
        found: dict[str, Any] = {name: data.get(name) for name in _AUTHORITY if name in data}
        found |= _grant_columns(record)
        if absent := data.get("for_user"):
            found["subject"] = f"for {absent}"
        elif stood_in := data.get("stood_in"):
            found["subject"] = ", ".join(f"{name} for {stood_in[name]}" for name in stood_in)
        if "stopped" in data:
            found["decision"] = "stop"
        if terms := data.get("terms"):
            found |= {"policy": terms["policy"], "policy_version": terms["version"]}
        if self._content:
            found |= {"summary": data.get("summary") or (data.get("preview") or {}).get("summary"), "details": data}
        return found


def _admin_row(event: AdminEvent) -> dict[str, Any]:
    row = {name: getattr(event, name) for name in ("seq", "at", "type", "actor", "subject")}
    details = None if event.type == seals.HEADS else admin_chain.details(event)
    return row | {"details": details, "hash": bytes(event.hash).hex()}


def _must_be_signed(record: Record) -> bool:
    return record.type is Type.OPENED and "confirm" in record.data.get("terms", {})


def _grant_columns(record: Record) -> dict[str, Any]:
    """Name the grant that an event gave, revoked or rested on, as the row's subject."""
    if record.type is Type.GRANT_REVOKED or (record.type is Type.DECIDED and "grant" in record.data):
        return {"subject": f"grant {record.approval}"}
    if record.type is Type.CLOSED and "grant" in record.data:
        return {"subject": f"grant {record.data['grant']}", "approvers": [record.data["granted_by"]]}
    return {"subject": f"grant {grant}"} if (grant := record.data.get("grant")) else {}
