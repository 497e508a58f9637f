"""Checks the passkey signatures in an export, from that file alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any

from approvals.models import Choice
from approvals.policies.store import SAVED
from approvals.statements import Statement, content_of, digest_disclosed
from people.signin.ceremonies import Assertion, check_assertion
from people.signin.passkeys import ADDED, REMOVED
from people.signin.relying_party import RelyingParty
from runs.journal import Type
from sayso import codec
from sayso.exceptions import Invalid

Row = dict[str, Any]
_UNRELATED = re.compile(rb'\{"at":"[^"\\]*","type":"(?!approval\.|passkey\.|policy\.saved|call\.intended)[a-z_.]+",')
"""How most lines begin, and they are not worth parsing. One that is spelled in any other way is parsed."""


class _Problem(Exception):
    """A row does not fit what was signed, or lacks a signature."""


@dataclass
class _Asked:
    """An approval, by the row that opened it."""

    row: Row
    wants_signatures: bool
    signers: set[str] = field(default_factory=set)
    nonces: set[str] = field(default_factory=set)


class SignatureCheck:
    """Reads an export's rows in order, and keeps only the passkeys, the policies' names and one run's approvals.

    What it finds counts only if the export's own signature is good, since that vouches for whose each passkey was.
    """

    def __init__(self) -> None:
        self.good = self.hidden = 0
        """How many signatures fit, and how many of the values that they cover are masked."""
        self.problems: list[str] = []
        self.is_csv = False
        """Its cells are cut and reworded for spreadsheets, so no hash can be worked out from them."""
        self._passkeys: dict[str, list[Row]] = defaultdict(list)
        self._policies: set[tuple[str, str]] = set()
        self._asked: dict[str, _Asked] = {}
        self._run: str | None = None

    def watching(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """Yield each line, having checked it."""
        for number, line in enumerate(lines, 1):
            self.is_csv = self.is_csv or (number == 1 and line.startswith("\ufeff".encode()))
            try:
                if not (self.is_csv or _UNRELATED.match(line)):
                    self._read(codec.loads(line))
            except _Problem as problem:
                self.problems.append(f"Line {number:,}: {problem}")
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                self.problems.append(f"Line {number:,}: It was altered, and is not a row as Sayso writes one.")
            yield line

    def _read(self, row: Row) -> None:
        kind, details = row["type"], row["details"] or {}
        if row["run"] and row["run"] != self._run:
            self._run, self._asked = row["run"], {}
        if kind in (ADDED, REMOVED):
            self._passkeys[details["credential_id"]].append(row)
        elif kind == SAVED:
            self._policies |= {(row["subject"], rule["name"]) for rule in details["rules"] if rule.get("confirm")}
        elif kind == Type.OPENED and (terms := details.get("terms")):
            is_demanded = "confirm" in terms or (str(terms["version"]), terms["policy"]) in self._policies
            self._asked[row["approval"]] = _Asked(row, is_demanded)
        elif kind == Type.DECIDED and "signature" in details:
            self._check_vote(row, details)
        elif (asked := self._asked.get(row["approval"])) and asked.wants_signatures:
            is_vote = not {row["decision"], details.get("decision")}.isdisjoint((Choice.APPROVE, Choice.EDIT))
            named = {*(row["approvers"] or ()), *details.get("approvers", ())} - asked.signers
            if unsigned := [row["actor"]] if is_vote else sorted(named):
                who = " and ".join(unsigned)
                raise _Problem(f"Approval {row['approval']} had to be signed, and has no good signature by {who}.")

    def _check_vote(self, row: Row, vote: Row) -> None:
        whose = f"The signature by {row['actor']} of approval {row['approval']}"
        if (asked := self._asked.get(row["approval"])) is None:
            raise _Problem(f"{whose} cannot be checked, because the row that opened the approval is missing.")
        signed, opened = vote["signature"], asked.row["details"]
        if signed["nonce"] in asked.nonces:
            raise _Problem(f"{whose} is a copy of an earlier one.")
        if (public_key := self._public_key(row["actor"], signed)) is None:
            raise _Problem(f"{whose} is by a passkey that the admin chain does not show as theirs at that time.")
        try:
            content, hidden = digest_disclosed(signed_content(opened, vote), signed["disclosure"])
            statement = Statement(
                approval=row["approval"],
                run=row["run"],
                tool=asked.row["tool"],
                policy=opened["terms"]["policy"],
                policy_version=opened["terms"]["version"],
                signer=row["actor"],
                decision=vote["decision"],
                nonce=signed["nonce"],
                content=content.hex(),
            )
            assertion = Assertion(*(signed[each.name] for each in fields(Assertion)))
            check_assertion(RelyingParty(signed["rp_id"], signed["origin"]), statement.challenge, assertion, public_key)
        except (Invalid, ValueError):
            raise _Problem(f"{whose} does not fit: the call, its policy, the signer or the key was altered.") from None
        if not (_columns_agree(row) and _columns_agree(asked.row)):
            raise _Problem(f"{whose} is for other details than the columns of its rows say.")
        asked.signers.add(row["actor"])
        asked.nonces.add(signed["nonce"])
        self.good += 1
        self.hidden += hidden

    def _public_key(self, signer: str, signed: Row) -> str | None:
        """Return the key of the passkey that signed, if it had been added to the signer's account and not removed."""
        before = [each for each in self._passkeys[signed["credential_id"]] if each["seq"] <= signed["chain_seq"]]
        last = max(before, key=lambda each: each["seq"], default=None)
        if last and (last["type"], last["subject"], last["details"]["rp_id"]) == (ADDED, signer, signed["rp_id"]):
            return str(last["details"]["public_key"])
        return None


def signed_content(opened: Any, vote: Any) -> dict[str, Any]:
    """Return what a vote's signature covers, given the data of the event that opened its approval and its own."""
    if "edit" in vote:
        return content_of(vote["edit"], vote["preview"])
    return content_of(opened["args"], opened["preview"])


def _columns_agree(row: Row) -> bool:
    """Check that the columns which people read say what the signed details do."""
    details = row["details"]
    terms = details.get("terms", {})
    said = (details.get("decision"), terms.get("policy"), (details.get("preview") or {}).get("summary"))
    columns = (row["decision"], row["policy"], row["summary"])
    return columns == tuple(each or None for each in said) and row["policy_version"] == terms.get("version")
