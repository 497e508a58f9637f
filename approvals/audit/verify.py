"""Checks the whole record in constant memory, and names whatever was altered."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from django.db.models import Exists, OuterRef, QuerySet, Sum

from approvals.audit import seals
from approvals.audit.seals import Seal
from people import admin_chain
from people.admin_chain import ERASED
from people.models import AdminEvent
from runs.journal import Journal
from runs.journal.blobs import Blobs
from runs.journal.events import COPIED, Type
from runs.journal.journal import as_created
from runs.journal.walking import Row, pages, walk
from runs.models import Blob, Event, Run
from runs.workspaces.reading import WorkspaceReader
from sayso.exceptions import Misconfigured, NotFound, Tampered

_ERASURES_AT_ONCE = 500
_WITH_FIRST_CHECKPOINT = (Type.WORKSPACE_SET, Type.CHILD_ENDED, COPIED)


def count_events(runs: QuerySet[Run]) -> int:
    return AdminEvent.objects.count() + (runs.aggregate(events=Sum("head_seq"))["events"] or 0)


class Stage(StrEnum):
    ADMIN_CHAIN = "admin_chain"
    RUNS = "runs"
    FILES = "files"


@dataclass(frozen=True)
class Bookmark:
    """A place from which a check can go on, in any process, with the counts up to there."""

    stage: Stage = Stage.ADMIN_CHAIN
    after: str = ""
    """The id of the last run that this stage has checked."""
    runs: int = 0
    erased: int = 0
    events: int = 0


class Verification:
    """One check of the whole record, or of what follows the bookmark `start`.

    `advance` is called with 1 for each event, and with 0 for each seal and file. No transaction is open then.
    `bookmark` moves on once the problems before it have been yielded. The counts are complete once `problems` is
    exhausted.
    """

    def __init__(
        self,
        given: Iterable[Seal] = (),
        advance: Callable[[int], None] = lambda count: None,
        start: Bookmark | None = None,
    ) -> None:
        self._given, self._advance = given, advance
        self.bookmark = start or Bookmark()
        self.runs, self.erased, self.events = self.bookmark.runs, self.bookmark.erased, self.bookmark.events
        self.seals = 0

    def problems(self) -> Iterator[str]:
        """Yield a sentence for each thing that was altered."""
        if self.bookmark.stage == Stage.ADMIN_CHAIN:
            yield from self._against_seals()
            yield from self._in_admin_chain()
            self._mark(Stage.RUNS)
        if self.bookmark.stage == Stage.RUNS:
            yield from self._in_runs()
            self._mark(Stage.FILES)
        yield from self._in_files()
        strays = Event.objects.filter(~Exists(Run.objects.filter(id=OuterRef("run_id"))))
        for run_id in strays.values_list("run_id", flat=True).distinct():
            yield f"Run {run_id} was deleted, and some of its events are left."

    def _mark(self, stage: Stage, after: str = "") -> None:
        self.bookmark = Bookmark(stage, after, self.runs, self.erased, self.events)

    def _count(self) -> None:
        self.events += 1
        self._advance(1)

    def _in_runs(self) -> Iterator[str]:
        for batch in walk(Run.objects.filter(id__gt=self.bookmark.after)):
            for run, rows in batch:
                self.runs, self.erased = self.runs + 1, self.erased + bool(run.erased_at)
                if problem := problem_of(run, rows, self._count, with_files=True):
                    yield problem
                self._mark(Stage.RUNS, run.id)

    def _in_files(self) -> Iterator[str]:
        holders = Run.objects.filter(id__in=Blob.objects.values("conversation"), erased_at=None).only("id")
        for page in pages(holders.filter(id__gt=self.bookmark.after)):
            for run in page:
                # Its key is at fault, as its journal has shown, or it has just been erased.
                with suppress(Misconfigured, Tampered, NotFound):
                    yield from Blobs(run.id).problems(lambda: self._advance(0))
                self._mark(Stage.FILES, run.id)

    def _against_seals(self) -> Iterator[str]:
        """Yield a problem if the admin chain lacks what a seal names.

        The hash that a seal names stands for all that came before it, which the walks that follow check.
        """
        unmatched = []
        for seal in self._given:
            self.seals += 1
            self._advance(0)
            event = AdminEvent.objects.filter(seq=seal.seq).first()
            if event is None or bytes(event.hash).hex() != seal.hash:
                unmatched.append(seal)
        if unmatched:
            first = min(unmatched, key=lambda seal: seal.seq)
            yield (
                f"The record does not hold what was sealed at {first.time} (event {first.seq} of the admin chain). "
                "The database was restored from an earlier backup, or set back."
            )

    def _in_admin_chain(self) -> Iterator[str]:
        named: set[str] = set()
        erased: list[str] = []
        try:
            for event in admin_chain.checked():
                self._count()
                if event.type == seals.HEADS:
                    missing = dict(seals.missing_heads(event))
                    yield from (problem for run_id, problem in missing.items() if run_id not in named)
                    named |= missing.keys()
                elif event.type == ERASED:
                    erased.append(event.subject)
                if len(erased) >= _ERASURES_AT_ONCE:
                    yield from _undone_erasures(erased)
                    erased = []
        except Tampered as error:
            yield str(error)
        yield from _undone_erasures(erased)


def problem_of(
    run: Run, rows: Iterable[Row], count: Callable[[], None] = lambda: None, *, with_files: bool = False
) -> str | None:
    """Return what is wrong with a run's journal, or None.

    The hashes are over ciphertext, so an erased run is checked as strictly as any. `with_files` also checks that
    the files which its events name are there.
    """
    try:
        journal, latest, files = Journal(run), None, set[str]()
        may_have_workspace = False
        for columns, payload, _ in journal.checked(rows):
            count()
            if latest is None:
                _check_beginning(journal, columns, payload)
            if with_files and not run.erased_at:
                files.update(each["sha256"] for each in journal.files_in(columns[0], payload))
            latest = columns[2]
            may_have_workspace |= columns[3] in _WITH_FIRST_CHECKPOINT
        is_whole = not (files and journal.blobs.missing(files))
        if with_files and may_have_workspace and not run.erased_at:
            with suppress(NotFound):  # It has just been erased.
                is_whole &= WorkspaceReader(run).is_whole()
        if not is_whole and Run.objects.filter(id=run.id, erased_at=None).exists():
            return f"A file of run {run.id} was removed."
    except Tampered as error:
        return str(error)
    except Misconfigured as error:
        return f"Run {run.id} cannot be read. {error}"
    # Seals and exports choose their runs by these times.
    return None if latest == run.updated_at else f"The times in the summary of run {run.id} were altered."


def _check_beginning(journal: Journal, columns: Row, payload: bytes) -> None:
    run = journal.run
    if run.created_at > columns[2]:
        raise Tampered(f"The times in the summary of run {run.id} were altered.")
    if bool(run.erased_at) == bool(run.wrapped_key):
        was = "put back after its erasure" if run.erased_at else "removed, though no erasure is on record"
        raise Tampered(f"The key of run {run.id} was {was}.")
    if not run.erased_at and as_created(run.id, journal.decode(columns, payload)).data["labels"] != run.labels:
        raise Tampered(f"The labels of run {run.id} were altered.")


def _undone_erasures(conversations: list[str]) -> Iterator[str]:
    for run_id in Run.objects.filter(conversation__in=conversations, erased_at=None).values_list("id", flat=True):
        yield f"Run {run_id} was erased, and has been put back."
