"""What today's policies let Slack show of an approval, and whether it can be decided there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from approvals.answering.edits import match_today
from approvals.evidence.warnings import ApprovalWarning
from approvals.gate import policies_under
from approvals.models import Approval, Kind
from approvals.policies.matching import covers
from approvals.policies.rules import Place
from approvals.selectors.details import ApprovalDetail
from approvals.slack.blocks import is_plain
from people import admin_chain
from runs.journal import Journal

_RED = ("From untrusted text", "Preview failed")
_ONLY_ON_A_PAGE = {"diff": "a diff", "code": "code", "attachments": "attachments", "links": "links to read"}
NOT_ALLOWED = "Its policy no longer lets it be decided in Slack."
TOO_LONG = "It does not fit here whole."


@dataclass(frozen=True)
class Leave:
    """What a policy with `decide_from: [slack]` allows for one approval."""

    shows_content: bool = True
    """False if a stricter policy may apply, so that only the link is sent."""
    needs_passkey: bool = False


def leave_for(approval: Approval) -> Leave | None:
    """Return what today's policies allow in Slack, or None if they keep the approval out of it."""
    rules = [rule for rule in policies_under(admin_chain.authority()).rules if Place.SLACK in rule.decide_from]
    if not rules or approval.kind == Kind.OUTCOME:
        return None
    if approval.kind == Kind.QUESTION:
        is_named = any(rule.takes_questions and covers(rule.agents, approval.run.agent) for rule in rules)
        return Leave() if is_named else None
    journal = Journal(approval.run)
    opened = journal.opened(approval.seq)
    found, _ = match_today(journal, approval, opened, opened.data["args"])
    if Place.SLACK not in found.rule.decide_from:
        return None
    return Leave(
        shows_content=not found.unevaluated, needs_passkey=bool(found.rule.confirm) or "confirm" in opened.data["terms"]
    )


def why_only_link(detail: ApprovalDetail, warnings: Sequence[ApprovalWarning], leave: Leave) -> str:
    """Return why a pending approval must be decided on its page, or an empty string. It quotes nothing of the run."""
    shown = detail.shown
    if not leave.shows_content:
        return "A policy's condition could not be evaluated."
    if leave.needs_passkey:
        return "Approving it takes a passkey."
    if any(each.label in _RED for each in warnings):
        return "It has a serious warning."
    if parts := [words for part, words in _ONLY_ON_A_PAGE.items() if detail.preview.get(part)]:
        return f"It comes with {' and '.join(parts)}."
    if shown.get("files"):
        return "It comes with files."
    if detail.approval.kind == Kind.QUESTION and "schema" in shown:
        return "Its answer is a form."
    if any(each.is_abridged for each in warnings):
        return TOO_LONG
    changes = detail.preview.get("changes") or {}
    values: list[Any] = [detail.title, *shown["args"], *shown["args"].values(), *changes]
    values += [side for pair in changes.values() for side in pair]
    return "" if all(map(is_plain, values)) else "It has a value that only its page can show exactly."
