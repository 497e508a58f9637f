"""`decide`, the one way in which a person answers an approval, with retractions, bulk decisions and comments."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from approvals.answering import answers, deadlines, edits, granting, signing
from approvals.answering.locking import LockedApproval, locked_approval
from approvals.evidence.warnings import ApprovalWarning, warnings_for_edit
from approvals.gate import BACKENDS, give_back_change
from approvals.lifecycle import close_change, columns_of, note_edit_change, vote_change
from approvals.models import Approval, ApprovalState, Choice, Kind
from approvals.policies.rules import Then
from approvals.selectors.access import find_approval
from approvals.selectors.details import ApprovalDetail, approval_details
from approvals.terms import takes_part, why_cannot_decide
from people.roles import Actor, Cover, Role
from runs.actions.driver import advance_thread_if_due
from runs.diffs.pages import is_too_long
from runs.engine.outcomes import may_land_until, with_files_left
from runs.history import History
from runs.journal import Change, Entry, Journal, Record, Type, events, locked
from runs.journal.records import OpenedRecord
from runs.journal.values import StoredPreview
from runs.states import Flag, StepState
from runs.steps import Step
from sayso.exceptions import Conflict, Forbidden, Invalid, Refusal
from sayso.schemas import fields_not_json
from sayso.tools import NOT_WRITES

MAX_REASON = 4000
CHOICES = {
    Kind.ACTION: (Choice.APPROVE, Choice.EDIT, Choice.REVISE, Choice.REJECT, Choice.RETRACT),
    Kind.OUTCOME: (Choice.HAPPENED, Choice.NOT_HAPPENED),
    Kind.QUESTION: (Choice.ANSWER,),
}
_DECIDED = (ApprovalState.APPROVED, ApprovalState.REJECTED, ApprovalState.ANSWERED)
_CHANGES_OF_MIND = (Choice.REJECT, Choice.REVISE, Choice.RETRACT)
_START_NOTHING = (*_CHANGES_OF_MIND, Choice.HAPPENED)
"""No warning stops one of these, since none of them lets anything run."""


class UnseenWarnings(Conflict):
    """A warning holds that the person had not been shown when they decided."""

    def __init__(self, warnings: list[ApprovalWarning]) -> None:
        start = "Your decision was not recorded, because you had not been shown"
        super().__init__(f"{start} this. " + " ".join(f"{each.label}: {each.text}" for each in warnings))
        self.problems = {each.id: each.text for each in warnings}
        """The API's `errors`, from which a caller learns the ids of an edit's warnings."""
        labels = " and ".join(f"“{each.label}”" for each in warnings)
        self.brief = f"{start} {labels}. Read the warnings, and then decide again."
        """For a page that lists the warnings itself."""


@dataclass(frozen=True)
class Answer:
    """A person's decision, as a page or the API submitted it."""

    decision: str
    reason: str = ""
    args: dict[str, Any] | None = None
    """With `edit`: the complete new arguments."""
    result: Any = None
    """With `happened`: what the call is taken to have returned."""
    answer: Any = None
    """With `answer`: the text, or the value if the question has a type."""
    position: int | None = None
    """With `answer`, from a page: which of the question's choices, in place of its text."""
    warnings: list[str] | None = None
    """The ones that the page showed. Without a page, those that stand just now are recorded."""
    seen: Collection[str] | None = None
    """The ids of the warnings that the person was shown. If this is given, any other that holds stops the decision."""
    preview: StoredPreview | None = None
    """With `edit`: the preview of the new arguments, if the editor saw one."""
    bulk: bool = False
    grant: granting.GrantRequest | None = None
    """With `approve`: more calls like it that they allow."""
    passkey: signing.PasskeyAnswer | None = None
    """With `approve` or `edit`, under a policy with `confirm`."""
    shown_for: str = ""
    """The absent person whom a stand-in was told that they decide for. If that no longer holds, it stops them."""
    cover: Cover | None = None
    """The absence by which they decide, as a stand-in. Only `decide` sets it."""

    @property
    def said(self) -> events.Vote:
        """What the journal records of every decision."""
        said: events.Vote = {"reason": self.reason.strip(), "warnings": self.warnings, "bulk": self.bulk}
        if self.cover:
            said["for_user"], said["absence"] = self.cover.absent.name, self.cover.absence_id
        return said


def decide(actor: Actor, approval_id: str, answer: Answer) -> Approval:
    """Record a person's decision on an approval, and return the approval.

    Every page and route decides through this function. It locks the run, applies any deadline that is due, checks the
    person's right and the warnings that they saw, and appends the decision together with its consequences.
    """
    if not actor.has(Role.OPERATOR):
        actor.require(Role.APPROVER, "decide an approval")
    with locked_approval(actor, approval_id) as held:
        journal, detail, opened, approval = held.journal, held.detail, held.opened, held.detail.approval
        # Raised after the commit, so that an expiry which this call has just fired stands.
        refusal = _refusal(actor, detail, answer.decision.strip().lower())
        if refusal is None:
            choice = _validated_choice(approval, answer)
            answer = replace(answer, cover=detail.cover_for(actor))
            _require_person_shown(choice, answer)
            if choice is Choice.EDIT:
                answer = replace(answer, args=edits.validated(journal.run, opened, answer.args))
            answer = _with_warnings(held, choice, answer)
            change = _CHANGE_BY_KIND[Kind(approval.kind)](held, actor, choice, answer)
            # Closing the approval makes the run due, and `wake_worker_if_due` then wakes it.
            if answer.grant is None:
                # Any failure undoes the whole decision, so the rows need no savepoint of their own.
                change.write(journal.append(Change(change.entries)))
            else:
                granting.give(actor, journal, approval, change, answer.grant)
            if choice in _CHANGES_OF_MIND and detail.grant_id:
                granting.end(actor, journal, approval)
        advance_thread_if_due(journal.run, BACKENDS)
    if refusal:
        raise refusal
    return approval


def refusal_for(actor: Actor, approval: Approval) -> Forbidden | Conflict | None:
    """Return why this person cannot approve, edit or answer it just now, or None if they can."""
    return _refusal(actor, approval_details([approval])[0], Choice.APPROVE)


def _refusal(actor: Actor, detail: ApprovalDetail, word: str) -> Forbidden | Conflict | None:
    approval = detail.approval
    if why := why_cannot_decide(actor, approval):
        return Forbidden(why)
    has_approved = actor.name in detail.voters and approval.state in (ApprovalState.PENDING, ApprovalState.APPROVED)
    if has_approved and word in _CHANGES_OF_MIND:
        return None
    is_open = approval.state in (ApprovalState.PENDING, ApprovalState.APPROVED)
    if is_open and actor.name in detail.seats and word in (Choice.REJECT, Choice.REVISE):  # Over their stand-in's head.
        return None
    if detail.closing:
        state = "sent back for changes" if detail.asks_for_changes else approval.state
        if actor.name in detail.voters and approval.state in _DECIDED:
            return Conflict(f"This is already {state}, by you. That decision stands, and nothing has changed.")
        why = detail.closing.data.get("reason", "")
        return Conflict(f"This is already {state}, so your decision was not recorded. {why}".strip())
    if has_approved:
        return Conflict("You have already voted on this. It needs someone else now.")
    if taken := detail.why_seat_is_taken(actor):
        return Conflict(taken)
    if word == Choice.RETRACT and approval.kind == Kind.ACTION:
        return Conflict("You have no vote on this to take back.")
    return None


def _require_person_shown(choice: Choice, answer: Answer) -> None:
    """Raise `Conflict` if a stand-in would use the right of someone other than the person whom they were shown."""
    absent = answer.cover.absent.name if answer.cover else ""
    if answer.shown_for not in ("", absent) and choice not in _START_NOTHING:
        whose = f"for {absent}" if absent else "your own"
        raise Conflict(f"Your decision was not recorded, because it would now be {whose}. Check, and decide again.")


def _with_warnings(held: LockedApproval, choice: Choice, answer: Answer) -> Answer:
    """Return the answer with the warnings to record. Raise `UnseenWarnings` if the person's page lacked one."""
    if answer.warnings is not None and (answer.seen is None or choice in _START_NOTHING):
        return answer
    if answer.args is None or answer.args == held.opened.data["args"]:
        holding = held.warnings()
    else:
        holding = warnings_for_edit(held.detail, answer.args, answer.preview)
    unseen = [each for each in holding if answer.seen is not None and each.id not in answer.seen]
    if unseen and choice not in _START_NOTHING:
        raise UnseenWarnings(unseen)
    shown = [each.text for each in holding if each not in unseen]
    return replace(answer, warnings=shown) if answer.warnings is None else answer


def _validated_choice(approval: Approval, answer: Answer) -> Choice:
    """Return the answer's decision. Raise `Invalid` if it, or a field sent with it, does not fit the approval."""
    word, offered = answer.decision.strip().lower(), CHOICES[Kind(approval.kind)]
    if word not in offered:
        raise Invalid(f"This {approval.kind} takes the decision {' or '.join(offered)}.", {"decision": "not offered"})
    if len(answer.reason) > MAX_REASON:
        raise Invalid(f"A reason may be at most {MAX_REASON:,} characters long.", {"reason": "too long"})
    if word == Choice.REVISE and not answer.reason.strip():
        raise Invalid("Say what should change. The agent has only your words to go on.", {"reason": "required"})
    if (word == Choice.EDIT) != (answer.args is not None):
        raise Invalid(
            "`args` goes with the decision `edit`, and holds the complete new arguments.", {"args": "misplaced"}
        )
    if answer.grant is not None and (word != Choice.APPROVE or answer.bulk):
        raise Invalid(
            "`grant` goes only with the decision `approve`, on one call as it stands.", {"grant": "misplaced"}
        )
    if answer.result is not None and word != Choice.HAPPENED:
        raise Invalid("`result` goes only with the decision `happened`.", {"result": "misplaced"})
    if answer.answer is not None and word != Choice.ANSWER:
        raise Invalid("`answer` goes with the decision `answer`.", {"answer": "misplaced"})
    if problems := fields_not_json({"result": answer.result}):
        raise Invalid.at(problems)
    return Choice(word)


def _on_action(held: LockedApproval, actor: Actor, choice: Choice, answer: Answer) -> Change:
    """Build the change for a decision on a call: approve, edit, ask for changes, reject or retract."""
    journal, detail, opened, approval = held.journal, held.detail, held.opened, held.detail.approval
    if choice in _CHANGES_OF_MIND:
        require_not_started(journal, approval)
    if choice is Choice.RETRACT:
        return retract_change(detail, opened, actor, answer.said)
    if choice in (Choice.REJECT, Choice.REVISE):
        reason, revise = answer.reason.strip(), choice is Choice.REVISE
        refused = deadlines.refusal_change(approval, opened, "person", reason, by=actor.name, revise=revise)
        return (
            vote_change(approval, actor, choice, answer.said) + close_change(approval, ApprovalState.REJECTED) + refused
        )
    said = answer.said
    if detail.must_be_signed:
        asked = signing.Request(actor, detail, opened, answer.args, answer.preview)
        said["signature"] = asked.signature(answer.passkey)
    if answer.bulk:
        _require_bulk(journal, approval, opened)
        if is_too_long(detail.mask.preview(answer.preview) if answer.preview else detail.preview):
            raise Forbidden("Its diff is too long to be shown with others, so it must be approved on its own.")
    if (args := answer.args) is not None and args != opened.data["args"]:
        after = edits.consequence(journal, approval, opened, actor, args)
        if answer.bulk and not after.in_bulk:
            raise Forbidden("The policy for the edited call wants it approved on its own, not in bulk.")
        edit: events.Vote = {**said, "edit": args, "preview": answer.preview, "flags": [Flag.EDITED]}
        closed = close_change(approval, after.state, {"approvers": [actor.name], "edited": True})
        return vote_change(approval, actor, choice, edit) + closed + note_edit_change(approval, args)
    # An edit that changes nothing is an approval too.
    vote = vote_change(approval, actor, Choice.APPROVE, said, chain_seq=held.chain_seq)
    if len(detail.voters) + 1 < approval.quorum:
        return vote
    why: events.Closing = {"approvers": [*detail.voters, actor.name], "edited": False}
    return vote + close_change(approval, ApprovalState.APPROVED, why, authority=held.authority)


def _on_outcome(held: LockedApproval, actor: Actor, choice: Choice, answer: Answer) -> Change:
    """Build the change for a person's word on whether a write happened."""
    journal, opened, approval = held.journal, held.opened, held.detail.approval
    answered = vote_change(approval, actor, choice, answer.said) + close_change(approval, ApprovalState.ANSWERED)
    step = (history := History(journal.stream())).steps[approval.step - 1]
    if choice is Choice.HAPPENED:
        given: events.Succeeded = {"result": answer.result, "source": "person"}
        happened = Entry(Type.SUCCEEDED, given, **columns_of(approval, actor.name))
        return answered + with_files_left(happened, history, step)
    # An attempt that is still running can prove them wrong, so it keeps what it drew from a limit.
    returned = Change() if may_land_until(step) else give_back_change(opened.data["key"])
    return answered + returned + Entry(Type.NOT_HAPPENED, {"source": "person"}, **columns_of(approval, actor.name))


def _on_question(held: LockedApproval, actor: Actor, choice: Choice, answer: Answer) -> Change:
    """Build the change for an answer to a question, which becomes the call's result."""
    detail, opened, approval = held.detail, held.opened, held.detail.approval
    given = answers.validated(opened.data, detail.mask, answer.answer, answer.position)
    vote = vote_change(approval, actor, choice, {**answer.said, "answer": given})
    answered = vote + close_change(approval, ApprovalState.ANSWERED)
    if "schema" in opened.data:  # Only a worker has the type itself, and `QuestionHandler` gives that the last word.
        return answered
    return answered + Entry(Type.SUCCEEDED, {"result": given, "source": "answer"}, **columns_of(approval, actor.name))


_CHANGE_BY_KIND = {Kind.ACTION: _on_action, Kind.OUTCOME: _on_outcome, Kind.QUESTION: _on_question}


def _require_bulk(journal: Journal, approval: Approval, opened: OpenedRecord) -> None:
    """Raise `Forbidden` unless both the policy that asked and today's allow approval in bulk."""
    if opened.data["terms"]["bulk"]:
        rule = edits.match_today(journal, approval, opened, opened.data["args"])[0].rule
        if rule.bulk or rule.then is Then.ALLOW:
            return
    raise Forbidden("Its policy wants it approved on its own, not in bulk.")


# Retractions: an approver may take their approval back, or reject after all, until the call starts.


def is_yet_to_start(approval: Approval, step: Step) -> bool:
    """Return whether the call is approved by this approval, and has not begun under it."""
    if approval.state != ApprovalState.APPROVED or step.state is not StepState.PENDING:
        return False
    if step.effect in NOT_WRITES and approval.run.leased:  # A read leaves no intent, so its worker may have begun it.
        return False
    has_started = any(intent.approval == approval.id for intent in step.intents)
    return step.consent is not None and step.consent.approval == approval.id and not has_started


def require_not_started(journal: Journal, approval: Approval) -> None:
    """Refuse a change of mind that comes too late. The run is locked, so no intent can commit before this does."""
    if not approval.pending and not is_yet_to_start(approval, History(journal.stream()).steps[approval.step - 1]):
        raise Conflict("It is too late to change your decision: the call has already started, or its run has ended.")


def retract_change(detail: ApprovalDetail, opened: OpenedRecord, actor: Actor, said: events.Vote) -> Change:
    """Build the change that takes back a person's approval.

    While the approval is pending this only takes the vote away. Once it is approved, the engine asks everyone afresh.
    """
    approval = detail.approval
    if approval.pending:
        return vote_change(approval, actor, Choice.RETRACT, said)
    why: events.Closing = {"approvers": [], "edited": False, "taken_back_by": actor.name}
    if detail.edit:
        why["args"], why["edit_undone"] = opened.data["args"], True
    closed = close_change(approval, ApprovalState.SUPERSEDED, why)
    return vote_change(approval, actor, Choice.RETRACT, said) + closed


# Bulk decisions.

MAX_APPROVALS = 200


@dataclass(frozen=True)
class BulkOutcome:
    """What became of one approval in a bulk decision."""

    id: str
    approval: Approval | None = None
    refusal: Refusal | None = None


def checked_ids(actor: Actor, ids: Sequence[str]) -> list[str]:
    """Check the person's role and the size of a bulk decision, and return its ids without repeats."""
    actor.require(Role.APPROVER, "decide approvals")
    if not 0 < len(ids) <= MAX_APPROVALS:
        raise Invalid(f"Choose from 1 to {MAX_APPROVALS} approvals.", {"ids": "none, or too many"})
    return list(dict.fromkeys(ids))


def decide_each(actor: Actor, answers: Mapping[str, Answer]) -> list[BulkOutcome]:
    """Decide exactly these approvals in bulk, each on its own, and return a result for each.

    `answers` is by approval id. Rejecting is always possible, and approving or editing only under a policy with `bulk`.
    """
    results = []
    for approval_id, answer in answers.items():
        try:
            results.append(BulkOutcome(approval_id, decide(actor, approval_id, replace(answer, bulk=True))))
        except Refusal as refusal:
            results.append(BulkOutcome(approval_id, refusal=refusal))
    return results


# Comments.

MAX_COMMENT = 4000


def may_comment(actor: Actor, approval: Approval) -> bool:
    return actor.has(Role.APPROVER, Role.OPERATOR) and takes_part(actor, approval)


def comment(actor: Actor, approval_id: str, text: str) -> Record:
    """Add a comment to an approval. It is in the audit trail, and the agent never reads it."""
    if not actor.has(Role.OPERATOR):
        actor.require(Role.APPROVER, "comment on an approval")
    approval, text = find_approval(actor, approval_id), text.strip()
    if not may_comment(actor, approval):
        raise Forbidden("Only its team, and those it was put to, may comment on this approval.")
    if not 0 < len(text) <= MAX_COMMENT:
        raise Invalid(f"A comment must have from 1 to {MAX_COMMENT:,} characters.", {"text": "empty or too long"})
    with locked(approval.run_id) as journal:
        return journal.append(Entry(Type.COMMENTED, {"text": text}, **columns_of(approval, actor.name)))[0]
