"""The engine's way into this app: it judges calls by today's policies, and puts them to people.

`ApprovalGate` and `OutboxNotifier` implement the interfaces of `runs.gate`.
"""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from approvals import objections, stopped_turns
from approvals.evidence import attachments, files, similar_calls
from approvals.grants import ledger
from approvals.grants.covering import find_cover
from approvals.lifecycle import (
    batch_of,
    close_change,
    new_approval,
    open_change,
    supersede_change,
    vote_change,
)
from approvals.models import Approval, ApprovalState, Choice, DelayedCall, Kind
from approvals.notifications import outbox
from approvals.policies import limits, store
from approvals.policies.composed_urls import holds_composed_url
from approvals.policies.matching import match
from approvals.policies.origins.tracing import Tracer
from approvals.policies.rules import ASK_ANYONE, CallFacts, Draw, Match, Then
from approvals.terms import (
    Terms,
    joined,
    seat_of,
    unsigned_approvers,
    void_approvers,
    why_requester_lost_right,
)
from people.models import User
from people.roles import Actor, Role
from runs import clock
from runs.engine.writer import args_hash
from runs.gate import ActionFacts, Backends, Gate, Notifier, OutcomeFacts, Proposal, Verdict
from runs.history import History
from runs.ids import new_id
from runs.journal import Change, Record, Stale, Type, events
from runs.journal.records import RefusedRecord
from runs.journal.values import RefusedAnswer
from runs.models import Run
from runs.steps import Step
from runs.teams import RunTeams
from sayso.builtin_tools import Question
from sayso.tools import NOT_WRITES

OUTCOME_ESCALATES_SECONDS = 3600
_MAY_BE_DONE = "An earlier turn made this same call and was stopped. It may have taken effect, so it is not made again."
_MAY_REPEAT = "A call of this tool in an earlier, stopped turn may have taken effect, and this may repeat it."
_IN_A_FORK = "The policy would allow this, but the run is a fork, in which every write needs a person."


class Findings(NamedTuple):
    """What `judge` has worked out about a call, for `ask` to go on from."""

    terms: Terms | None
    """None if its policy allows it."""
    tracer: Tracer
    objection: objections.Objection | None


class ApprovalGate(Gate):
    """Judges calls by the stored policies, and asks people through the queue of approvals."""

    def judge(self, proposal: Proposal) -> Verdict:
        """Return whether a proposed call is allowed, is denied or needs approval."""
        history, tool, authority = proposal.history, proposal.tool, proposal.authority
        role, may = (Role.OPERATOR, "undo") if proposal.run.is_operators_undo else (Role.REQUESTER, "start")
        if history.requester and not actor_named(authority, history.requester).has(role):
            return Verdict(
                "deny", f"The run's requester, {history.requester}, is disabled or may no longer {may} runs."
            )
        for name in history.created.data.get("forkers", []):
            if not actor_named(authority, name).has(Role.OPERATOR):
                did = "started the run by hand or forked it" if proposal.run.scheduled else "forked the run"
                return Verdict("deny", f"{name}, who {did}, is disabled or may no longer fork runs.")
        for name in filter(None, [history.requester, *history.created.data.get("forkers", [])]):
            if why := why_requester_lost_right(actor_named(authority, name), proposal.run):
                return Verdict("deny", why)
        tracer = Tracer(proposal.run, history, proposal.step, proposal.args, tool.schema)
        traits: dict[str, Any] = {"tool": tool.name, "effect": tool.effect.value, "reversible": tool.reversible}
        traits |= {"schema": tool.schema, "args": proposal.args, "origin_of": tracer.origin_of}
        found, version = match_call(authority, proposal.run, history, proposal.step, **traits)
        basis: events.Authority = {"policy": found.rule.name, "policy_version": version} if found.rule.name else {}
        if tool.effect not in NOT_WRITES and (numbers := similar_calls.amounts_of(tool, proposal.args)):
            basis["amounts"] = numbers
        if found.rule.then is Then.DENY:
            return Verdict("deny", " ".join([f"The policy {found.rule.name!r} denies it.", *found.notes]), basis)
        if objection := objections.last_objection(proposal, may_be_stopped=found.delay > 0):
            found = objections.asked_again(found, objection)
        if tool.effect not in NOT_WRITES and (unknown := stopped_turns.unknown_writes(proposal.run, tool.name)):
            if args_hash(tool.name, proposal.args) in unknown:
                return Verdict("deny", _MAY_BE_DONE)
            # A model may word the same write differently, and only a person can tell.
            found = replace(found.asking(_MAY_REPEAT), in_doubt=True)
        if found.rule.then is Then.ALLOW:
            return _allowed(proposal, found, basis, Findings(None, tracer, objection))
        findings = Findings(terms := Terms.of(found, version), tracer, objection)
        seats = _valid_votes(proposal, terms)
        if (shortfall := why_insufficient(proposal, terms, list(seats))) is None:
            return _allowed(proposal, found, _with_approvers(basis, seats), findings)
        granted = _granted(proposal, found, basis, findings)
        return granted or Verdict("ask", shortfall, basis, findings=findings, delay=found.delay)

    def earlier_rejection(self, proposal: Proposal) -> RefusedRecord | None:
        return objections.standing_rejection(proposal)

    def ask(self, proposal: Proposal, verdict: Verdict, shown: ActionFacts) -> Change:
        """Build the change that opens an approval for a call, superseding any earlier one."""
        step, tool, requesters = proposal.step, proposal.tool, proposal.history.requesters
        # Today's policy may allow the call outright. People consented to other facts, so the same ones are asked again.
        findings: Findings = verdict.findings
        terms = findings.terms or Terms(**step.asks[-1].data["terms"])
        approval = new_approval(proposal.run, step, Kind.ACTION, proposal.args)
        approval.policy, approval.policy_version, approval.quorum = terms.policy, terms.version, terms.quorum
        approval.groups = joined(terms.approvers)
        approval.barred = terms.barred(requesters)
        approval.batch = batch_of(proposal.run, proposal.history, step)
        earlier = step.consent.approval if step.consent else step.released or None
        data: events.Opened = {
            "kind": approval.kind,
            **shown,
            "preview": attachments.for_journal(shown["preview"]),
            "args": proposal.args,
            "secret": list(tool.secret),
            # An undo's arguments are copied.
            "origins": [] if proposal.run.undoes_id else findings.tracer.for_page(tool.secret),
            "unusual": similar_calls.unusual_amounts(
                proposal.run, tool.name, similar_calls.amounts_of(tool, proposal.args)
            ),
            "description": tool.description,
            "effect": tool.effect.value,
            "reversible": tool.reversible,
            "schema": tool.schema,
            "terms": terms.stored,
            "changed": shown["changed"] or verdict.reason,
            "supersedes": earlier,
            "done_by_original": similar_calls.done_by_original(proposal.history.originals, approval.args_hash),
            "agent_version": proposal.run.version,
        }
        if verdict.delay:
            data["delay"] = verdict.delay
        followed = objections.followed_by(proposal, findings.objection)
        if followed and RunTeams().may_tell(followed.run, proposal.run):
            data["follows"] = followed.id
        files.add_to(data, proposal.run, proposal.history, step)
        change = open_change(approval, data, terms.escalate[0]["after"] if terms.escalate else None, terms.timeout)
        if earlier:
            change += supersede_change(earlier, approval)
        if (
            step.consent
            and not step.consent.complete
            and not shown["changed"]
            and terms.quorum > 1
            and not terms.confirm
        ):
            run, editor = proposal.run, actor_named(proposal.authority, step.consent.approvers[0])
            edit, holder = step.votes[-1], actor_named(proposal.authority, seat_of(step.votes[-1]))
            if terms.admits(holder, run, requesters, 0) and not void_approvers(run, step, requesters, terms, [editor]):
                said: events.Vote = {"reason": "", "via": "their edit"}
                if "absence" in edit.data:
                    said["for_user"], said["absence"] = holder.name, edit.data["absence"]
                change += vote_change(approval, editor, Choice.APPROVE, said)
        return change

    def ask_question(self, proposal: Proposal, refused: RefusedAnswer | None = None) -> Change:
        """Build the change that puts an agent's question to people.

        No policy applies: a question changes nothing, and its answer approves nothing.
        """
        step, tool = proposal.step, proposal.tool
        assert isinstance(tool, Question)
        terms = replace(Terms.of(Match(replace(ASK_ANYONE, approvers=tool.to)), 0), timeout=tool.patience, sentence="")
        approval = new_approval(proposal.run, step, Kind.QUESTION, proposal.args)
        approval.groups = joined(terms.approvers)
        data: events.Opened = {
            "kind": approval.kind,
            "args": proposal.args,
            "effect": tool.effect.value,
            "preview": None,
            "terms": terms.stored,
        }
        if tool.answer:
            data["schema"] = tool.answer.schema
        if refused:
            data["refused"] = refused
        files.add_to(data, proposal.run, proposal.history, step)
        change = open_change(approval, data, None, terms.timeout)
        return change + supersede_change(step.votes[-1].approval, approval) if refused else change

    def ask_outcome(self, run: Run, history: History, step: Step, shown: OutcomeFacts) -> Change:
        """Build the change that asks an operator whether a write with an unknown outcome happened."""
        assert step.intent
        previewed = (step.asks[-1].data["preview"] or {}).get("summary") if step.asks and not step.edit else None
        summary = step.intent.data.get("summary") or previewed
        approval = new_approval(run, step, Kind.OUTCOME, step.args)
        data: events.Opened = {
            "kind": approval.kind,
            **shown,
            "args": step.args,
            "effect": step.effect,
            "key": step.key(run),
            "preview": {"summary": summary, "changes": {}, "basis": None, "code": None} if summary else None,
        }
        return open_change(approval, data, OUTCOME_ESCALATES_SECONDS, None)

    def withdraw(self, step: Step, reason: str, *, even_if_approved: bool = False, interrupted: bool = False) -> Change:
        """Build the change that withdraws the step's open approval, if it has one, and frees a share that it held."""
        freed = self.give_back(Approval.objects.get(id=step.released).run, step) if step.is_released else Change()
        given = step.consent.approval if step.consent and step.consent.complete else step.released
        if not (approval_id := step.approval or (given if even_if_approved else "")):
            return freed
        why: events.Closing = {"reason": reason, "interrupted": True} if interrupted else {"reason": reason}
        return close_change(Approval.objects.get(id=approval_id), ApprovalState.WITHDRAWN, why) + freed

    def list_delayed(self, proposal: Proposal) -> Change:
        def write(records: list[Record]) -> None:
            delayed = next(each for each in records if each.type is Type.DELAYED)
            place = {"run": proposal.run, "seq": delayed.seq, "step": delayed.step, "tool": delayed.tool}
            call = DelayedCall(id=new_id(), approval_id=delayed.approval or None, until=delayed.data["until"], **place)
            call.save(force_insert=True)
            outbox.tell_delayed(call)

        return Change.writing(write)

    def give_back(self, run: Run, step: Step) -> Change:
        has_drawn = step.intent and (step.intent.data.get("limited") or "grant" in step.intent.data)
        return give_back_change(step.key(run)) if has_drawn or step.is_released else Change()

    def end_grants(self, run: Run) -> Change:
        return Change.writing(lambda _: ledger.end_all(run.conversation))


class OutboxNotifier(Notifier):
    """Writes each notice to the outbox, in the transaction of the event that it tells of."""

    def tell_owner(self, run: Run, type: str, about: str) -> Change:
        return Change.writing(lambda _: outbox.tell_owner(run, type, about))

    def tell_of_schedule(self, agent: str, type: str, about: str) -> None:
        outbox.tell_of_schedule(agent, type, about)

    def tell_ended(self, run: Run, authority: bytes, *, has_failed: bool = False) -> Change:
        told = Change()
        if outbox.wants_endings(authority):
            told += Change.writing(lambda records: outbox.tell_ended(run.id, records[-1].seq))
        if has_failed and run.scheduled and not run.forked_from_id:  # No caller waits to see it fail.
            told += self.tell_owner(run, "schedule.failed", f"{run.agent} {clock.now().date()}")
        return told

    def tell_decided(self, run: Run, action_id: str) -> None:
        outbox.tell_decided(run, action_id)


BACKENDS = Backends(ApprovalGate(), OutboxNotifier())


# Checks a call against today's policies, and its approval against people's rights today.


def match_call(authority: bytes, run: Run, history: History, step: Step, **call: object) -> tuple[Match, int]:
    """Return the rule that decides a call, and the version of the policies. `call` holds fields of `CallFacts`."""
    policies = policies_under(authority)
    groups = actor_named(authority, history.requester).groups if history.requester else ()
    facts = CallFacts(
        agent=run.agent,
        run_id=run.id,
        context=history.context,
        labels=history.created.data["labels"],
        flags=tuple(run.flag_list),
        requester=history.requester,
        requester_groups=tuple(sorted(groups)),
        **call,  # type: ignore[arg-type]
    )
    if "origin_of" not in call:
        facts = replace(facts, origin_of=Tracer(run, history, step, facts.args, facts.schema).origin_of)
    if holds_composed_url(run, history, step, facts):
        facts = replace(facts, composed_url=True)
    found = match(policies.rules, facts, partial(limits.fits, operation=step.key(run)))
    if history.originals and found.rule.then is Then.ALLOW and facts.effect not in NOT_WRITES:
        found = found.asking(_IN_A_FORK)
    return found, policies.version


@lru_cache(maxsize=1024)
def actor_named(authority: bytes, name: str) -> Actor:
    """Return a user's roles and groups, cached by `authority`, which changes whenever anyone's rights do."""
    user = User.objects.filter(username=name).first()
    return user.as_actor() if user else Actor(name, frozenset())


@lru_cache(maxsize=4)
def policies_under(authority: bytes) -> store.PolicySet:
    return store.current()


def why_insufficient(proposal: Proposal, terms: Terms, counting: list[str]) -> str | None:
    """Return why the step's approval does not meet these terms, or None if it does.

    `counting` are the approvers whose votes are valid. The reason is empty if nobody has approved yet.
    """
    consent = proposal.step.consent
    if consent is None and proposal.step.released:
        return "A grant had released this call, and no longer covers it."
    if consent is None or consent.taken_back_by:
        return ""
    lapsed = [name for name in consent.approvers if name not in counting]
    if len(counting) >= terms.quorum:
        is_stale = (clock.now() - consent.at).total_seconds() > terms.timeout + proposal.step.delayed_seconds
        return "The earlier approval is older than the policy's timeout, and no longer counts." if is_stale else None
    if not consent.complete:
        return f"{consent.approvers[0]} edited it, and the edited call needs more approval."
    if unsigned := unsigned_approvers(proposal.step, terms):
        return f"It must be signed, and was approved by {' and '.join(unsigned)} with no passkey that they have now."
    if lapsed:
        return f"It was approved by {' and '.join(lapsed)}, who may no longer decide it, or for a time could not."
    return f"The policies have changed since it was approved: it now needs {terms.quorum} approvals."


def _valid_votes(proposal: Proposal, terms: Terms) -> dict[str, str]:
    """Return the step's approvers who may decide it under these terms today, and whose votes are not void.

    With each is the name of the person whose seat they fill, which is their own unless they stood in.
    """
    consent = proposal.step.consent
    if consent is None or consent.taken_back_by:
        return {}
    asked = proposal.step.asks[-1]
    waited = (consent.at - asked.at).total_seconds() if asked.data["terms"]["policy"] == terms.policy else 0
    people = [actor_named(proposal.authority, name) for name in consent.approvers]
    requesters = proposal.history.requesters
    void = void_approvers(proposal.run, proposal.step, requesters, terms, people)
    void += unsigned_approvers(proposal.step, terms)
    seats, valid = {vote.actor: seat_of(vote) for vote in proposal.step.votes}, dict[str, str]()
    for name in consent.approvers:
        holder = actor_named(proposal.authority, seats.get(name, name))
        if name not in void and terms.admits(holder, proposal.run, requesters, waited):
            valid.setdefault(holder.name, name)  # One seat is one vote.
    return {name: seat for seat, name in valid.items()}


def _with_approvers(basis: events.Authority, seats: dict[str, str]) -> events.Authority:
    """Return a verdict's basis with the people whose votes count, and whom any of them stood in for."""
    found: events.Authority = {**basis, "approvers": list(seats)}
    if stood_in := {name: seat for name, seat in seats.items() if seat != name}:
        found["stood_in"] = stood_in
    return found


def _allowed(proposal: Proposal, found: Match, basis: events.Authority, findings: Findings) -> Verdict:
    if found.draw is None:
        return Verdict("allow", basis=basis, findings=findings, delay=found.delay)
    reserve = Change.writing(partial(_reserve, found.draw, proposal.step.key(proposal.run)))
    return Verdict("allow", basis={**basis, "limited": True}, reserve=reserve, findings=findings, delay=found.delay)


def _granted(proposal: Proposal, found: Match, basis: events.Authority, findings: Findings) -> Verdict | None:
    """Return the verdict that lets a call through under a grant, if one covers it."""
    if findings.objection or not found.rule.grants or not (cover := find_cover(proposal, found)):
        return None
    if objections.followed_by(proposal, None) or objections.standing_rejection(proposal):
        return None
    verdict = _allowed(proposal, found, {**basis, "approvers": [cover.grant.giver], "grant": cover.grant.id}, findings)
    return replace(verdict, reserve=cover.reserve + verdict.reserve)


def give_back_change(operation: str) -> Change:
    """Build the change that frees an operation's share of a grant and of a limit, since it did not happen."""
    return Change(writes=(lambda _: ledger.give_back(operation), lambda _: limits.give_back(operation)))


def _reserve(draw: Draw, operation: str, records: list[Record]) -> None:
    if not limits.reserve(draw, operation):
        raise Stale
