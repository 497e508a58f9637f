"""Finds the files that bear on an approval, such as the photo that a customer sent some turns ago."""

from collections.abc import Iterator
from itertools import islice
from weakref import WeakKeyDictionary

from approvals.policies.origins.sources import histories_behind
from runs.history import History
from runs.journal import events
from runs.journal.values import ShownFile
from runs.models import Blob, Run
from runs.steps import Step
from runs.teams import RunTeams
from sayso.files import MAX_FILES, facts_in, references_in

_BEFORE_BATCH: WeakKeyDictionary[History, tuple[int, list[ShownFile]]] = WeakKeyDictionary()
"""All the calls of a batch have read the same. It goes with its history."""


def add_to(opened: events.Opened, run: Run, history: History, step: Step) -> None:
    """List the files that an approval shows in the data of its `approval.opened`.

    The call's own come first, then those of requests and then those of results, each from the latest back.
    """
    own: list[ShownFile] = [{"file": each, "source": "arguments"} for each in references_in(step.asked)]
    batch, behind = _BEFORE_BATCH.get(history, (None, []))
    if batch != step.batch:
        has_any = Blob.objects.filter(conversation=run.conversation, derived=False).exists()
        behind = sorted(_behind(run, history, step), key=lambda each: each["source"] == "result") if has_any else []
        if step.batch:
            _BEFORE_BATCH[history] = step.batch, behind
    passed = list(facts_in(step.args))  # A model passes a copy of a reference, and an approver may edit one in.
    own += [{**each, "source": "arguments"} for each in behind if each["file"] in passed]
    distinct: dict[str, ShownFile] = {}
    for each in (*own, *behind):
        distinct.setdefault(each["file"]["sha256"], each)
    if shown := list(islice(distinct.values(), MAX_FILES)):
        opened["files"], opened["more_files"] = shown, len(distinct) - len(shown)


def _behind(run: Run, history: History, step: Step) -> Iterator[ShownFile]:
    teams = RunTeams()
    for each, its, before in histories_behind(run, history, step.batch or step.proposed_in):
        if not teams.may_tell(each, run):  # What it handed over is among this run's own files.
            continue
        asked = "parent" if each.parent_id else "request" if each.id == run.root_id else "earlier"
        yield from (ShownFile(file=file, source=asked) for file in its.files)
        for copied in reversed(its.created.data.get("earlier", [])):
            source = "earlier" if copied["kind"] == "said" else "result"
            yield from (ShownFile(file=file, source=source) for file in references_in(copied.get("files")))
        for call in reversed(its.steps[: None if before is None else before - 1]):
            for file in references_in(call.outcome.get("result")):
                untrusted = bool(call.outcome.get("untrusted"))
                yield {"file": file, "source": "result", "tool": call.label, "untrusted": untrusted}
