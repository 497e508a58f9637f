"""The form on which several approvals are reviewed: a choice for each, and the edits that are under way.

It needs no script. Every button but the last sends the form and gets it back, with the same approvals and choices.
An edit is an ordinary draft, so it outlives the page, and can be confirmed on its own page too.
"""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from django.http import HttpRequest
from django.urls import reverse

from approvals.answering import drafts, edits
from approvals.edit_form import MAX_FIELDS, EditForm, check_size
from approvals.evidence.warnings import LONG_DIFF, ApprovalWarning, warnings_for, warnings_for_edit
from approvals.models import Approval, ApprovalState
from approvals.selectors.batches import comment_counts
from approvals.selectors.details import ApprovalDetail, approval_details
from approvals.terms import why_cannot_decide
from approvals.views import comparisons, evidence
from people.signin import actor_of
from runs.journal import Journal
from runs.journal.values import StoredPreview
from runs.redaction.masking import mask_of
from sayso.exceptions import Conflict, Forbidden, Invalid

DRAFT_IS_GONE = "Your edit of this is no longer kept, so it was not approved. Edits are kept for a day."
_PREVIEW_SECONDS = 4


class Pick(StrEnum):
    """What a person has chosen for one approval. The first three are the decisions of the same names."""

    APPROVE = "approve"
    SEND_BACK = "revise"
    DROP = "reject"
    LATER = "later"
    HELD = "held"  # Later for now, and approve as soon as the edit has its preview.


_VERBS: dict[str, str] = {Pick.SEND_BACK: "send back", Pick.DROP: "drop"}


@dataclass
class BatchItem:
    """One approval on the page."""

    detail: ApprovalDetail
    pick: str
    why_not: str
    """Why this person can do nothing with it here."""
    warnings: list[ApprovalWarning]
    comments: int
    draft: drafts.Edit | None = None
    after: edits.Consequence | None = None
    form: EditForm | None = None
    """Set while its arguments are being edited."""
    problem: str = ""
    unsent: list[str] = field(default_factory=list)
    """What had been typed into its form when someone else decided it."""

    @property
    def approval(self) -> Approval:
        return self.detail.approval

    @property
    def args(self) -> dict[str, Any]:
        return dict(self.detail.mask.value(self.draft.args)) if self.draft else self.detail.shown["args"]

    @property
    def preview(self) -> StoredPreview:
        if self.draft:
            return self.detail.mask.preview(self.draft.preview) if self.draft.preview else {}
        return self.detail.preview

    @property
    def code_is_an_argument(self) -> bool:
        """Whether the preview's text only repeats an argument, as the body of a mail does."""
        return bool((code := self.preview.get("code")) and code[1] in self.args.values())

    @property
    def differences(self) -> Any:
        return comparisons.differences(self.detail.shown["args"], self.args)

    @property
    def notes(self) -> list[str]:
        """What the policy says about why it asks."""
        terms = self.after.terms if self.after else self.detail.terms
        return self.detail.mask.value(terms.notes) if terms else []

    @property
    def receipt(self) -> str:
        return evidence.sign_receipt(self.approval.id, self.warnings)

    @property
    def is_alone(self) -> bool:
        """Whether it must be approved on its own page, for its policy or for the length of its diff."""
        is_allowed = self.detail.shown["terms"]["bulk"] and not (self.after and not self.after.in_bulk)
        return not is_allowed or self.has_long_diff

    @property
    def has_long_diff(self) -> bool:
        return any(each.label == LONG_DIFF for each in self.warnings)

    @property
    def diff_url(self) -> str:
        if self.draft:
            return reverse("draft_diff", args=[self.approval.id, self.draft.id])
        return reverse("approval_diff", args=[self.approval.id])

    @property
    def awaits_preview(self) -> bool:
        return bool(self.draft and not self.draft.answered and not self.form and not self.why_not)

    @property
    def is_passed_on(self) -> bool:
        """Whether its edit needs someone else's approval."""
        return bool(self.after and self.after.state is not ApprovalState.APPROVED)

    @property
    def may_approve(self) -> bool:
        return not (self.why_not or self.awaits_preview or (self.is_alone and not self.form))

    @property
    def may_edit(self) -> bool:
        shown = self.detail.shown
        return not self.why_not and shown["terms"]["bulk"] and shown["terms"]["editable"] != [] and bool(shown["args"])

    @property
    def verb(self) -> str:
        """What the form's button counts it as."""
        if self.pick == Pick.APPROVE:
            return "pass on" if self.is_passed_on else "approve"
        return _VERBS.get(self.pick, "")


class BatchForm:
    """Reads what was posted, saves or opens the edits that it asks for, and holds the items to draw."""

    def __init__(self, request: HttpRequest, approvals: list[Approval], usual: str) -> None:
        """`usual` is the choice of an item for which none was posted."""
        self._request, self._actor, self._posted = request, actor_of(request), request.POST
        self.is_fresh = "drawn" not in self._posted
        details = approval_details(approvals)
        warnings, comments = warnings_for(details, self._actor), comment_counts(approvals)
        self.items = [
            BatchItem(
                each,
                self._posted.get(f"pick-{each.approval.id}", usual),
                self._why_not(each),
                warnings[each.approval.id],
                comments[each.approval.id],
            )
            for each in details
        ]
        self._load_drafts(approvals)
        for item in self.items:
            self._take_edit(item)
        if "edit" not in self._posted:  # Someone who is opening the next edit is not kept waiting for the last.
            self._await_previews()
        for item in self.items:
            self._review_edit(item)
            self._settle_pick(item)

    @property
    def editing(self) -> list[BatchItem]:
        return [item for item in self.items if item.form]

    @property
    def edited(self) -> list[BatchItem]:
        return [item for item in self.items if item.draft and not item.why_not]

    @property
    def focus(self) -> str:
        """The field to put the cursor in: the first that is wrong, or else the longest of the edit just opened."""
        opened = [item for item in self.editing if item.approval.id == self._posted.get("edit")] or self.editing
        inputs = [node for item in opened if item.form for node in item.form.root.walk() if node.input]
        return max(inputs, key=lambda node: (bool(node.error), len(node.text))).key if inputs else ""

    @property
    def label(self) -> str:
        """What the form's last button will do, as in "Approve 28, drop 2". `ticks.js` keeps it up to date."""
        counts = Counter(item.verb for item in self.items)
        return ", ".join(f"{verb} {counts[verb]}" for verb in ("approve", "pass on", *_VERBS.values()) if counts[verb])

    def _why_not(self, detail: ApprovalDetail) -> str:
        if not detail.approval.pending:
            by = f", by {' and '.join(detail.signatories)}" if detail.voters else ""
            return f"It is already {'sent back' if detail.asks_for_changes else detail.approval.state}{by}."
        if self._actor.name in detail.voters:
            return "You have approved this. It needs someone else now."
        return why_cannot_decide(self._actor, detail.approval) or detail.why_seat_is_taken(self._actor) or ""

    def _load_drafts(self, approvals: list[Approval]) -> None:
        """Give each item the draft that its page showed. A fresh page takes up the person's latest."""
        named = None if self.is_fresh else [self._posted.get(f"draft-{each.id}", "") for each in approvals]
        found = drafts.latest(self._actor, approvals, named)
        for item in self.items:
            item.draft = found.get(item.approval.id)
            if self._posted.get(f"draft-{item.approval.id}") and not item.draft:
                item.pick, item.problem = Pick.LATER, DRAFT_IS_GONE

    def _take_edit(self, item: BatchItem) -> None:
        """Open, cancel, undo or save the item's edit, as the form asks."""
        posted, approval_id = self._posted, item.approval.id
        if posted.get("undo") == approval_id:
            drafts.discard(self._actor, item.approval)
            item.draft = None
        elif posted.get("edit") == approval_id and item.may_edit:
            item.pick = Pick.APPROVE
            self._open(item)
        elif approval_id in posted.getlist("editing") and posted.get("cancel") != approval_id:
            self._save(item, self._form_for(item, posted))

    def _form_for(self, item: BatchItem, posted: Any = None) -> EditForm:
        approval = item.approval
        args = item.draft.args if item.draft else Journal(approval.run).opened(approval.seq).data["args"]
        return EditForm(item.detail.shown, args, mask_of(approval.run), posted, f"arg-{approval.id}")

    def _open(self, item: BatchItem, problem: Invalid | None = None) -> None:
        """Show the item's fields, unless the form could then not be sent back."""
        form = self._form_for(item)
        nodes = [node for each in (form, *(other.form for other in self.editing)) if each for node in each.root.walk()]
        try:
            check_size(node.text for node in nodes)
        except Invalid:
            nodes = []
        if not nodes or form.is_too_long or len(nodes) > 4 * MAX_FIELDS:
            item.pick, item.problem = Pick.LATER, f"{problem or ''} It is too large to edit here. Open it on its own."
            return
        form.show(problem.problems if problem else {})
        item.form, item.problem = form, str(problem or "")

    def _save(self, item: BatchItem, form: EditForm) -> None:
        """Make a draft of what was typed. If that is refused, its fields stay open."""
        approval = item.approval
        if item.why_not:
            typed = [(node.text, node.input.initial) for node in form.root.walk() if node.input]
            item.unsent = [text for text, initial in typed if text.split() != initial.split()]
            return
        if form.is_reshaping:
            item.form = form
            return
        try:
            made = drafts.propose(self._actor, approval, form.args, item.draft.reason if item.draft else "")
            item.draft = drafts.find(self._actor, approval, made.id)
        except drafts.Unchanged:
            drafts.discard(self._actor, approval)
            item.draft = None
        except (Invalid, Conflict, Forbidden) as refusal:
            form.show(refusal.problems if isinstance(refusal, Invalid) else {})
            item.form, item.problem = form, str(refusal)

    def _await_previews(self) -> None:
        waiting = {item.approval: item.draft for item in self.items if item.draft and item.awaits_preview}
        answered = drafts.await_answers(self._actor, waiting, _PREVIEW_SECONDS)
        for item in self.items:
            item.draft = answered.get(item.approval.id, item.draft)

    def _review_edit(self, item: BatchItem) -> None:
        """Work out what the item's draft would do. One that the tool or a policy refuses is opened again."""
        if not item.draft or item.form or item.why_not:
            return
        approval, mask, journal = item.approval, item.detail.mask, Journal(item.approval.run)
        try:
            if refused := item.draft.refusal(mask):
                raise refused
            opened = journal.opened(approval.seq)
            item.after = edits.consequence(journal, approval, opened, self._actor, item.draft.args)
        except Invalid as refusal:
            self._open(item, refusal)
        else:
            item.warnings = warnings_for_edit(item.detail, item.draft.args, item.draft.preview, self._actor)

    def _settle_pick(self, item: BatchItem) -> None:
        """Leave the item for later unless what was chosen is still possible, and nothing new has to be read first."""
        if item.why_not or item.pick not in (Pick.APPROVE, Pick.HELD, *_VERBS):
            item.pick = Pick.LATER
        if item.pick in (Pick.LATER, *_VERBS):
            return
        item.pick = Pick.APPROVE if item.may_approve else Pick.HELD if item.awaits_preview else Pick.LATER
        seen = evidence.read_receipt(self._request, item.approval.id).seen
        # An edit's warnings stand beside the button. Another item may be far up a page that has been read already.
        if seen is not None and not (item.draft or item.form) and any(each.id not in seen for each in item.warnings):
            item.pick, item.problem = Pick.LATER, "It has a new warning. Read it, and then choose again."
