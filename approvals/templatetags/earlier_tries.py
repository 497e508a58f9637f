"""Finds what a person said of the call that an approval is another try at, and what differs since."""

from dataclasses import dataclass
from typing import Any

from django import template
from django.http import HttpRequest

from approvals.selectors.access import visible_approvals
from approvals.selectors.details import ApprovalDetail, approval_details
from approvals.views import comparisons
from people.signin import actor_of
from runs.diffs.files import files_in
from runs.diffs.pages import DiffPage, page_of
from runs.journal.records import DecidedRecord
from runs.journal.values import StoredPreview

register = template.Library()


@dataclass(frozen=True)
class EarlierTry:
    """An approval that was turned down, beside the one that follows it."""

    then: ApprovalDetail
    now: ApprovalDetail

    @property
    def objection(self) -> DecidedRecord | None:
        """The decision that turned it down. A call that was approved and then stopped has none."""
        return self.then.decisions[-1] if self.then.approval.state == "rejected" else None

    @property
    def differences(self) -> comparisons.Differences:
        rest = comparisons.differences(_effects(self.then.preview), _effects(self.now.preview))
        return comparisons.Differences(comparisons.between(self.then.shown, self.now.shown) + rest)

    @property
    def files(self) -> DiffPage | None:
        """The start of a diff from the files as they were to be then to the files as they are to be now."""
        then, now = self.then.preview, self.now.preview
        if "diff" not in then or "diff" not in now:
            return None
        paths = [*now["diff"], *(path for path in then["diff"] if path not in now["diff"])]
        sides = {path: (_outcome(then, now, path), _outcome(now, then, path)) for path in paths}
        changed = {path: pair for path, pair in sides.items() if pair[0] != pair[1]}
        since: StoredPreview = {
            "diff": {path: [old[0], new[0]] for path, (old, new) in changed.items()},
            "diff_notes": {path: [old[1], new[1]] for path, (old, new) in changed.items() if old[1] or new[1]},
        }
        return page_of(files_in(since)) if changed else None


def _effects(preview: StoredPreview) -> dict[str, Any]:
    changes = {label: {"before": pair[0], "after": pair[1]} for label, pair in preview.get("changes", {}).items()}
    attached = {each["name"]: each["sha256"][:12] for each in preview.get("attachments", [])}
    return {**changes, "Links": preview.get("links") or {}, "Attachments": attached}


def _outcome(preview: StoredPreview, other: StoredPreview, path: str) -> tuple[str | None, str]:
    """Return a file's text and note after a call. If the call leaves it alone, that is how the other call finds it."""
    source, side = (preview, 1) if path in preview["diff"] else (other, 0)
    return source["diff"][path][side], source.get("diff_notes", {}).get(path, ["", ""])[side]


@register.simple_tag
def earlier_try(request: HttpRequest, detail: ApprovalDetail) -> EarlierTry | None:
    """Return the approval that this one follows, if there is one and this person may see it."""
    if "follows" not in detail.shown:
        return None
    found = approval_details(visible_approvals(actor_of(request)).filter(id=detail.shown["follows"]))
    return EarlierTry(found[0], detail) if found else None
