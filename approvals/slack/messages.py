"""Composes one person's copy of an approval from how things stand now, be that waiting, closed or erased."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from django.urls import reverse
from django.utils.text import Truncator

from approvals import delays
from approvals.answering.deciding import is_yet_to_start
from approvals.evidence.warnings import ApprovalWarning, warnings_for
from approvals.models import Approval, ApprovalState, Choice, Kind, SlackMessage
from approvals.notifications.messages import sanitise
from approvals.policies.options import describe_duration
from approvals.policies.origins.tracing import ValueSource
from approvals.selectors.details import ApprovalDetail, approval_details
from approvals.slack import offers, tickets
from approvals.slack.blocks import Block, button, columns, context, fits, header, in_words, named, plain, section
from approvals.slack.tickets import STOP, Ticket
from approvals.terms import why_cannot_decide
from people.roles import Actor
from runs.history_cache import histories
from runs.journal import Erased, Journal, Type
from runs.states import Flag, State, StepState
from runs.steps import Step
from sayso.exceptions import Tampered
from sayso.text import label

QUESTION_BLOCK = "question"
_LONGEST_TITLE, _LONGEST_LABEL = 300, 24
_ASKING = _APPROVAL, _QUESTION = "Approval needed", "Question"
_NOT_DONE = "It did not succeed. Its page says what happened."
_CLOSED = {
    ApprovalState.EXPIRED: "Nobody decided before the deadline.",
    ApprovalState.SUPERSEDED: "This request no longer counts. If the call still needs a decision, it is asked afresh.",
    ApprovalState.WITHDRAWN: "It no longer needs a decision.",
}


@dataclass(frozen=True)
class Content:
    heading: str
    body: list[Block]
    buttons: list[Block] = field(default_factory=list)
    is_final: bool = False
    """Nothing but an erasure will change it."""


def compose(message: SlackMessage, reader: Actor | None) -> Content:
    """Return what a message should say. `reader` is None if its Slack user is no longer linked to that person."""
    approval = message.approval
    if approval.run.erased_at:
        return Content("Erased", [section("The run that asked this has been erased.")], is_final=True)
    if reader is None:
        return Content("Not linked", [section("This Slack account is no longer linked to Sayso.")], is_final=True)
    if message.for_batch:
        return _batch(approval)
    if why_cannot_decide(reader, approval):
        return Content("No longer yours", [section("You may no longer decide this.")], is_final=not approval.pending)
    try:
        [detail], leave = approval_details([approval]), offers.leave_for(approval)
        copy = _Copy(message, reader, detail, leave)
        return copy.waiting() if approval.pending else copy.closed()
    except (Tampered, Erased):
        return Content("Cannot be shown", [section("Its record cannot be read. Its page says why.")])


def as_sent(message: SlackMessage, content: Content, site: str) -> tuple[str, list[Block]]:
    """Return a message's blocks, and the text of its notification.

    Slack looks for links and mentions in that text, so it holds only names, with lookalikes for their dots.
    """
    approval, text = message.approval, content.heading
    blocks = [{**header(content.heading), "block_id": message.id}, *content.body]
    if approval.run.erased_at:
        return text, blocks
    if content.heading in _ASKING:
        is_call = approval.kind == Kind.ACTION
        names = f"{approval.tool} by {approval.run.agent}" if is_call else approval.run.agent
        text += ": " + sanitise(names).replace(".", "․").replace("#", "＃").replace("&", "＆")
    if message.note:
        blocks.append(section(f"⚠ {message.note}"))
    page = reverse("batch", args=[approval.batch]) if message.for_batch else approval.get_absolute_url()
    link = button("Open in Sayso", "open", url=site + page)
    return text, [*blocks, {"type": "actions", "elements": [*content.buttons, link]}]


def only_link(content: Content) -> Content:
    """Return what to send in place of content that Slack has refused."""
    return Content(content.heading, [section(f"{offers.TOO_LONG} Open it in Sayso.")])


def exactly(moment: datetime) -> str:
    return f"{moment:%d %b %Y at %H:%M} UTC"


def _batch(approval: Approval) -> Content:
    whose = context(f"The agent {approval.run.agent}")
    if Approval.objects.filter(batch=approval.batch, state=ApprovalState.PENDING).exists():
        words = "Several calls were proposed together. The link leads to all of them, so they get no message each."
        return Content("A batch needs approval", [section(words), whose])
    return Content("Batch closed", [section("Nothing in this batch waits for a decision."), whose], is_final=True)


@dataclass(frozen=True)
class _Copy:
    """An approval as one person who may decide it is shown it."""

    message: SlackMessage
    reader: Actor
    detail: ApprovalDetail
    leave: offers.Leave | None

    @property
    def approval(self) -> Approval:
        return self.detail.approval

    @property
    def is_question(self) -> bool:
        return self.approval.kind == Kind.QUESTION

    @property
    def _may_quote(self) -> bool:
        return self.leave is not None and self.leave.shows_content

    def waiting(self) -> Content:
        heading = _QUESTION if self.is_question else _APPROVAL
        if self.reader.name in self.detail.voters:
            return Content("You have approved", [*self._in_brief(), *self._progress(), self._deadline()])
        if taken := self.detail.why_seat_is_taken(self.reader):
            return Content("Waiting for others", [*self._in_brief(), section(taken), self._deadline()])
        warnings = warnings_for([self.detail])[self.approval.id]
        why = offers.why_only_link(self.detail, warnings, self.leave) if self.leave else offers.NOT_ALLOWED
        if not why and fits(body := [*self._in_full(warnings), *self._progress(), self._deadline()]):
            return Content(heading, body, list(self._buttons([each.id for each in warnings])))
        labels = [section(f"⚠ {'. '.join(dict.fromkeys(each.label for each in warnings))}.")] if warnings else []
        go = section(f"{why or offers.TOO_LONG} Open it in Sayso to {'answer' if self.is_question else 'decide'}.")
        return Content(heading, [*self._in_brief(), *labels, go, *self._progress(), self._deadline()])

    def closed(self) -> Content:
        detail, approval, state = self.detail, self.approval, ApprovalState(self.approval.state)
        heading, body = detail.shown_state.capitalize(), self._in_brief()
        if state in _CLOSED:
            why = detail.closing.data.get("reason") if detail.closing and self._may_quote else ""
            said = Truncator(why or _CLOSED[state]).chars(_LONGEST_TITLE)
        else:
            did = "Edited and approved" if detail.edit and state is ApprovalState.APPROVED else heading
            places = {each.data.get("via") for each in detail.counted}
            said = f"{did} by {' and '.join(detail.signatories) or 'a grant'}{' in Slack' * (places == {tickets.VIA})}."
        body.append(section(said))
        if state is not ApprovalState.APPROVED:
            return Content(heading, body, is_final=True)
        with histories.reading(Journal(approval.run)) as history:
            return self._approved(heading, body, history.steps[approval.step - 1])

    def _approved(self, heading: str, body: list[Block], step: Step) -> Content:
        """Return the content for an approved call, which says how far that has come."""
        approval = self.approval
        if step.settled or approval.run.state in (State.COMPLETED, State.CANCELLED):
            has_run = step.state is StepState.DONE
            return Content(heading, [*body, context("It has run." if has_run else _NOT_DONE)], is_final=True)
        is_waiting = is_yet_to_start(approval, step) or step.released == approval.id
        if is_waiting and step.delay and delays.is_stoppable(approval.run, step):
            until = f"{step.delay.data['until']:%d %b %Y at %H:%M:%S} UTC"
            body.append(section(f"It waits until {until}, and can be stopped until then."))
            return Content(heading, body, [self._button("Stop", STOP, [], "danger")] if self.leave else [])
        return Content(heading, body)

    def _in_brief(self) -> list[Block]:
        """Return what tells it from other approvals, which is only names if its content may not leave."""
        if not self._may_quote:
            what = "A question" if self.is_question else label(self.approval.tool)
            return [section(what), context(f"The agent {self.approval.run.agent}")]
        title = Truncator(" ".join(self.detail.title.split())).chars(_LONGEST_TITLE)
        return [section(f"Before the edit: {title}" if self.detail.edit else title), self._origin()]

    def _origin(self) -> Block:
        run = self.approval.run
        voice = "The agent's words, not checked" if self.is_question else self.detail.undoing
        return context(" · ".join(filter(None, [f"The agent {run.agent}, for {run.requested_for}", voice])))

    def _in_full(self, warnings: list[ApprovalWarning]) -> Iterator[Block]:
        detail = self.detail
        yield {**section(detail.title), **({"block_id": QUESTION_BLOCK} if self.is_question else {})}
        yield self._origin()
        if cover := detail.cover_for(self.reader):
            yield section(f"You decide this for {cover.absent.name}, who is away. The record will say so.")
        for warning in warnings:
            yield section(f"⚠ {warning.label}. {warning.text}")
        yield from self._question() if self.is_question else self._call()
        said = Journal(self.approval.run).select(step=self.approval.step, type=Type.COMMENTED)
        for comment in map(detail.mask.record, said):
            if comment.type is Type.COMMENTED and comment.approval == self.approval.id:
                yield from (context(f"A comment by {comment.actor}"), section(comment.data["text"]))
        for vote in detail.counted:
            if reason := vote.data.get("reason"):
                yield from (context(f"The reason that {vote.actor} gave"), section(reason))

    def _call(self) -> Iterator[Block]:
        shown, terms = self.detail.shown, self.detail.terms
        if shown.get("follows"):
            yield section("This is another try at a call that was turned down. Its page compares them.")
        for note in terms.notes if terms else ():
            yield section(f"⚠ {note}")
        if not self.detail.preview.get("summary") and shown["description"]:
            yield section(shown["description"])
        for name, (before, after) in (self.detail.preview.get("changes") or {}).items():
            yield context(name if name.strip() else repr(name))
            yield columns(f"Before\n{in_words(before, name)}", f"After\n{in_words(after, name)}")
        yield {"type": "divider"}
        unfound = {each["path"][0] for each in shown["origins"] if each["source"] == ValueSource.NOWHERE}
        yield context(f"Exact arguments of {self.approval.tool}{'' if shown['args'] else ': none'}")
        for name, value in shown["args"].items():
            yield context(named(name) + (" · not found in anything the agent read" if name in unfound else ""))
            yield section(in_words(value, name))
        if delay := shown.get("delay"):
            yield context(f"Once approved it waits {describe_duration(delay)}, in which you can still stop it.")
        if self.approval.run.state == State.PAUSED:
            yield context("The run is paused. Your decision takes effect when an operator resumes it.")

    def _question(self) -> Iterator[Block]:
        if Flag.TAINTED in self.approval.run.flag_list:
            yield section("⚠ This run has read text from outsiders, which may have steered the question.")
        if self._are_choices_long():
            yield section(in_words(self._choices()))

    def _choices(self) -> list[str]:
        return list(self.detail.shown["args"].get("choices") or [])

    def _are_choices_long(self) -> bool:
        """Return whether a button could cut a choice short, so that they are listed and the buttons numbered."""
        return any(not 0 < len(plain(each)["text"].strip()) <= _LONGEST_LABEL for each in self._choices())

    def _progress(self) -> list[Block]:
        if self.approval.quorum == 1:
            return []
        voters = self.detail.signatories
        has = f", and has that of {' and '.join(voters)}" if voters else ""
        return [section(f"It needs {self.approval.quorum} people's approval{has}.")]

    def _deadline(self) -> Block:
        assert self.approval.expires_at
        terms = self.detail.terms
        then = "the whole run is cancelled" if terms and terms.cancels else "the agent is told so"
        return context(f"Expires on {exactly(self.approval.expires_at)}. If nobody has decided by then, {then}.")

    def _buttons(self, seen: list[str]) -> Iterator[Block]:
        if not self.is_question:
            is_last = self.approval.quorum - len(self.detail.voters) <= 1
            words = "Approve" if is_last else f"Approve, as one of {self.approval.quorum}"
            yield self._button(words, Choice.APPROVE, seen, "primary")
            if not self.approval.run.undoes_id:
                yield self._button("Ask for changes…", Choice.REVISE, seen)
            yield self._button("Reject…", Choice.REJECT, seen, "danger")
        elif not self._choices():
            yield self._button("Answer…", Choice.ANSWER, seen, "primary")
        else:
            for at, choice in enumerate(self._choices()):
                yield self._button(
                    f"Choose {at + 1}" if self._are_choices_long() else choice, Choice.ANSWER, seen, at=at
                )

    def _button(self, words: str, action: str, seen: list[str], style: str = "", at: int | None = None) -> Block:
        decided = sum(each.actor == self.reader.name for each in self.detail.decisions)
        absent = cover.absent.name if (cover := self.detail.cover_for(self.reader)) else ""
        value = tickets.signed(Ticket(self.message.id, action, decided, seen, at, absent), self.message)
        return button(words, f"{tickets.PREFIX}{action}.{at or 0}", value=value, style=style)
