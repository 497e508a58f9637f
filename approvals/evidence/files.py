"""Finds the files that bear on an approval, such as the photo that a customer sent some turns ago."""

from collections.abc import Iterator
from itertools import islice

from approvals.policies.origins.sources import histories_behind
from people.sql import Statement
from runs.conversations import histories_of
from runs.history import History
from runs.journal import events
from runs.journal.values import ShownFile
from runs.models import Run
from runs.recaps import Recap
from runs.steps import Step
from runs.teams import RunTeams
from sayso.files import MAX_FILES, facts_in, references_in

_ANY_FILE = Statement("SELECT 1 FROM runs_blob WHERE conversation = :conversation AND NOT derived LIMIT 1")

_TURNS_AT_ONCE = 6


class _Known:
    """Where one history has files."""

    def __init__(self) -> None:
        self.before_batch: tuple[int | None, list[ShownFile]] = (None, [])
        """All the calls of a batch have read the same."""
        self._numbers: set[int] = set()
        self._touched = 0

    def put_away(self) -> int:
        self.before_batch = (None, [])
        return len(self._numbers) * 100

    def steps_with_files(self, history: History) -> list[Step]:
        """Return the steps that have had a file in their result, the latest first."""
        for number in set(history.touched[self._touched :]):
            if any(references_in(history.steps[number - 1].outcome.get("result"))):
                self._numbers.add(number)
        self._touched = len(history.touched)
        return [history.steps[number - 1] for number in sorted(self._numbers, reverse=True)]


def add_to(opened: events.Opened, run: Run, history: History, step: Step) -> None:
    """List the files that an approval shows in the data of its `approval.opened`.

    The call's own come first, then those of requests and then those of results, each from the latest back.
    """
    own: list[ShownFile] = [{"file": each, "source": "arguments"} for each in references_in(step.asked)]
    known = history.derive(_Known, _Known)
    batch, behind = known.before_batch
    if batch != step.batch:
        has_any = _ANY_FILE.first(conversation=run.conversation)
        behind = sorted(_behind(run, history, step), key=lambda each: each["source"] == "result") if has_any else []
        if step.batch:
            known.before_batch = step.batch, behind
    passed = list(facts_in(step.args))  # A model passes a copy of a reference, and an approver may edit one in.
    own += [{**each, "source": "arguments"} for each in behind if each["file"] in passed]
    distinct: dict[str, ShownFile] = {}
    for each in (*own, *behind):
        distinct.setdefault(each["file"]["sha256"], each)
    if shown := list(islice(distinct.values(), MAX_FILES)):
        opened["files"], opened["more_files"] = shown, len(distinct) - len(shown)


def _behind(run: Run, history: History, step: Step) -> Iterator[ShownFile]:
    teams = RunTeams()
    for each, its, before in histories_behind(run, history, step.batch or step.proposed_in, _turns_with_files):
        if not teams.may_tell(each, run):  # What it handed over is among this run's own files.
            continue
        asked = "parent" if each.parent_id else "request" if each.id == run.root_id else "earlier"
        yield from (ShownFile(file=file, source=asked) for file in its.files)
        for copied in reversed(its.created.data.get("earlier", [])):
            source = "earlier" if copied["kind"] == "said" else "result"
            yield from (ShownFile(file=file, source=source) for file in references_in(copied.get("files")))
        for call in its.derive(_Known, _Known).steps_with_files(its):
            for file in references_in(call.outcome.get("result")) if before is None or call.number < before else ():
                untrusted = bool(call.outcome.get("untrusted"))
                yield {"file": file, "source": "result", "tool": call.label, "untrusted": untrusted}


def _turns_with_files(run: Run) -> list[tuple[Run, History]]:
    """Return the earlier turns that may have a file, the latest first. A recap names those among the older ones."""
    recap = Recap(run, "files")
    named: list[str] = recap.data or []
    turns = [*map(Run.objects.in_bulk(named).__getitem__, named), *recap.later]
    found = [(turn, its) for turn, its in zip(turns, histories_of(turns), strict=True) if _has_files(its)]
    if len(recap.later) >= _TURNS_AT_ONCE:
        recap.advance(len(recap.later), [turn.id for turn, _ in found])
    return found[::-1]


def _has_files(history: History) -> bool:
    is_fork = "earlier" in history.created.data
    return bool(history.files or is_fork or history.derive(_Known, _Known).steps_with_files(history))
