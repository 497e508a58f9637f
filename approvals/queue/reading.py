"""Opens what the journal holds for approvals."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.db.models import prefetch_related_objects

from approvals.asking.terms import Terms
from approvals.models import Approval, Kind
from runs.hiding.masking import masks
from runs.journal import Record, read_records


@dataclass(frozen=True)
class Dossier:
    """An approval with what its deciders are shown, and what they said."""

    approval: Approval
    shown: dict[str, Any]
    decisions: list[Record]

    @property
    def terms(self) -> Terms | None:
        return Terms(**self.shown["terms"]) if "terms" in self.shown else None

    @property
    def preview(self) -> dict[str, Any]:
        return self.shown["preview"] or {}

    @property
    def title(self) -> str:
        """The effect in the tool's own words, or else its name."""
        if self.approval.kind == Kind.QUESTION:
            return str(self.shown["args"]["question"])
        return self.preview.get("summary") or self.approval.tool.replace("_", " ").capitalize()

    @property
    def edit(self) -> Record | None:
        return next((decision for decision in self.decisions if "edit" in decision.data), None)

    @property
    def voters(self) -> list[str]:
        """Those whose decisions count. An edit drops the votes for the original."""
        return [decision.actor for decision in ([self.edit] if self.edit else self.decisions)]


def dossiers(approvals: Iterable[Approval]) -> list[Dossier]:
    """With secrets masked, and in the same few queries however many there are."""
    rows = list(approvals)
    prefetch_related_objects(rows, "decisions")
    seqs = {row.id: [row.seq, *(decision.seq for decision in row.decisions.all())] for row in rows}
    records = read_records((row.run, seq) for row in rows for seq in seqs[row.id])
    mask = masks(row.run for row in rows)
    found = [[mask[row.run.conversation].record(records[row.run_id, seq]) for seq in seqs[row.id]] for row in rows]
    return [Dossier(row, opened.data, decisions) for row, (opened, *decisions) in zip(rows, found, strict=True)]
