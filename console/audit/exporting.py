"""The record as a stream of flat rows. Every chain is checked on the way, so that nothing altered is vouched for."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from django.db.models import QuerySet

from console.audit import seals
from console.audit.formats import ALTERED, ENDED
from console.audit.spans import Span
from people import chain
from people.keys import Tampered
from people.refusals import Misconfigured
from people.roles import Actor, Role
from runs.hiding.masking import Mask, mask_of, masks
from runs.journal import Journal, Record
from runs.journal.swap import EVENT_COLUMNS
from runs.journal.walking import Row, walk
from runs.models import Run

_CLEAR = ("seq", "at", "type", "step", "tool", "actor", "approval")
_AUTHORITY = ("decision", "policy", "policy_version", "approvers")


def runs_in(span: Span) -> QuerySet[Run]:
    return Run.objects.filter(span.overlaps("created_at", "updated_at"))


class Export:
    """Making one is itself recorded. `advance` is called for each event that is checked, inside the span or not."""

    def __init__(self, actor: Actor, span: Span, *, content: bool, advance: Callable[[], None] = lambda: None) -> None:
        actor.require(Role.ADMIN, "export the record")
        self._span, self._content, self._advance = span, content, advance
        self._terms = {"since": span.since, "until": span.until, "content": content}
        with chain.admin_change(actor) as record:
            self._made = record("audit.exported", "the record", **self._terms)
        self.events = self.altered = 0

    def rows(self) -> Iterator[dict[str, Any]]:
        """The admin chain, and then each run, oldest first."""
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
        for event in chain.checked():
            self._advance()
            if event.at in self._span:
                row = {name: getattr(event, name) for name in ("seq", "at", "type", "actor", "subject")}
                details = None if event.type == seals.HEADS else chain.details(event)
                yield row | {"details": details, "hash": bytes(event.hash).hex()}

    def _of_run(self, run: Run, rows: Iterable[Row], mask: Mask | None) -> Iterator[dict[str, Any]]:
        journal, mask = Journal(run), mask or mask_of(run)
        shared = {"run": run.id, "agent": run.agent, "erased": bool(run.erased_at)}
        for columns, payload, hash in journal.checked(rows):
            self._advance()
            stored = dict(zip(EVENT_COLUMNS, columns, strict=False))
            if stored["at"] in self._span:
                row = shared | {name: stored[name] for name in _CLEAR} | {"hash": hash.hex()}
                yield row if run.erased_at else row | self._opened(mask.record(journal.decode(columns, payload)))

    def _opened(self, record: Record) -> dict[str, Any]:
        data = record.data
        if record.copied:  # Nothing was decided or done in this run.
            return {"details": {**data, "original": [record.type, record.at]}} if self._content else {}
        found = {name: data[name] for name in _AUTHORITY if name in data}
        if terms := data.get("terms"):
            found |= {"policy": terms["policy"], "policy_version": terms["version"]}
        if self._content:
            found |= {"summary": data.get("summary") or (data.get("preview") or {}).get("summary"), "details": data}
        return found
