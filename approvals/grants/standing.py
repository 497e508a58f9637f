"""Reads grants from the journal, and works out whether each is still in force.

Only a revocation and the reading of outsiders' text are stored. The other endings follow from the clock and the admin
chain, so no way of restoring a right or a policy can revive a grant.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Any

from django.db.models import QuerySet

from approvals.grants.bounds import Bounds
from approvals.models import Grant
from approvals.policies import store
from approvals.policies.rules import Match, Rule
from approvals.terms import Terms, VoteWithTerms, void_among
from people import admin_chain
from runs import clock
from runs.journal import Type, read_records
from runs.journal.records import DecidedRecord
from runs.journal.values import StoredGrant
from runs.models import Run
from sayso import codec
from sayso.exceptions import Tampered


class Ending(StrEnum):
    """Why a grant is no longer in force."""

    REVOKED = "revoked"
    UNTRUSTED_TEXT = "untrusted_text"
    EXPIRED = "expired"
    POLICY_CHANGED = "policy_changed"
    RIGHT_LOST = "right_lost"


@dataclass(frozen=True)
class GivenGrant:
    """A grant with the decision that gave it. Nothing in it is masked."""

    row: Grant
    decision: DecidedRecord

    @property
    def id(self) -> str:
        return self.decision.approval

    @property
    def giver(self) -> str:
        return self.decision.actor

    @property
    def run(self) -> Run:
        """The run in which it was given."""
        return self.row.approval.run

    @property
    def stored(self) -> StoredGrant:
        return self.decision.data["grant"]

    @cached_property
    def bounds(self) -> Bounds:
        return bounds_of(self.decision.tool, self.stored)

    def ending(self) -> Ending | None:
        """Return why it is no longer in force, or None if it is. It may have no room left even so."""
        if self.row.ended_at:
            return Ending.REVOKED if self.row.revoked_by else Ending.UNTRUSTED_TEXT
        if self.stored["until"] <= clock.now():
            return Ending.EXPIRED
        version = self.stored["policy_version"]
        if (rule := _unchanged_rule(admin_chain.authority(), self.stored["policy"], version)) is None:
            return Ending.POLICY_CHANGED
        vote = VoteWithTerms(self.decision, Terms.of(Match(rule), version), self.run, [], self.decision.at)
        return Ending.RIGHT_LOST if void_among([vote]) else None


def bounds_of(tool: str, stored: StoredGrant) -> Bounds:
    totals = {name: Decimal(most) for name, most in stored["total"].items()}
    return Bounds(tool, stored["calls"], stored["same"], totals)


def tool_digest(schema: dict[str, Any], effect: str) -> str:
    """Return what tells a tool from a changed one of the same name."""
    return codec.fingerprint([codec.plain(schema), str(effect)]).hex()


def unended() -> QuerySet[Grant]:
    """Return the grants that may be in force, as far as their rows can tell."""
    return Grant.objects.filter(ended_at=None, expires_at__gt=clock.now())


def read_grants(rows: Iterable[Grant]) -> list[GivenGrant]:
    """Return these grants with their decisions. Select each row with `approval__run`."""
    rows, found = list(rows), []
    records = read_records((row.approval.run, row.seq) for row in rows)
    for row in rows:
        run, record = row.approval.run, records.get((row.approval.run_id, row.seq))
        is_its_own = record and not record.copied and (record.approval, run.conversation) == (row.pk, row.conversation)
        if not (record and is_its_own and record.type is Type.DECIDED and "grant" in record.data):
            raise Tampered(f"Grant {row.pk} was altered: run {run.id} has no decision that gave it.")
        found.append(GivenGrant(row, record))
    return found


@lru_cache(maxsize=256)
def _unchanged_rule(authority: bytes, name: str, since: int) -> Rule | None:
    """Return a policy if every version since this one has it just as it was. It is cached by `authority`."""
    rule = next(each for each in store.get_version(since).rules if each.name == name)
    later = range(store.current().version, since, -1)
    return rule if all(rule in store.get_version(version).rules for version in later) else None
