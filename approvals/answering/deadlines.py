"""Escalates, expires or withdraws pending approvals that nobody has decided. Waiting never approves one.

An approval is withdrawn if its tool has changed since it was asked, because approving it could not run it. The run then
goes on with today's tool. It asks afresh, or tells the agent that the arguments no longer fit.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Literal

from django.db.models import Q

from approvals.answering import edits
from approvals.deciders import AlikePending, Deciders, with_names
from approvals.gate import BACKENDS
from approvals.lifecycle import close_change, columns_of
from approvals.models import Approval, ApprovalState, Kind, Notice
from approvals.notifications import outbox
from approvals.policies import store
from approvals.policies.rules import Then
from approvals.selectors.details import approval_details
from approvals.terms import Terms, joined
from runs import clock
from runs.actions.driver import advance_thread_if_due
from runs.control import operating
from runs.engine import rollout
from runs.journal import Change, Entry, Journal, Type, events, locked
from runs.journal.records import OpenedRecord
from runs.models import AgentVersion, PublishedAgent, PublishedTool, Run
from runs.states import Flag
from sayso import codec
from sayso.exceptions import Tampered
from sayso.tools import NOT_WRITES

log = logging.getLogger(__name__)


_BATCH = 200


def expire_and_escalate() -> None:
    """Escalate or expire a batch of the approvals whose deadline has passed."""
    now = clock.now()
    due = Approval.objects.filter(Q(expires_at__lte=now) | Q(escalates_at__lte=now), state=ApprovalState.PENDING)
    altered = Notice.objects.filter(type="run.tampered").values("about")
    for approval_id, run_id in due.exclude(run_id__in=altered).values_list("id", "run_id")[:_BATCH]:
        try:
            with _locked_and_advanced(run_id) as journal:
                apply_deadlines(journal, Approval.objects.get(id=approval_id))
        except Tampered as error:
            log.error("%s Its approval is left as it is.", error)
            outbox.tell_owner(Run.objects.get(id=run_id), "run.tampered", run_id)


def apply_deadlines(journal: Journal, approval: Approval) -> None:
    """Expire, escalate or withdraw an approval of a locked run, if that is due.

    A decision does this first, so that none races the sweeper.
    """
    now = clock.now()
    if approval.pending and approval.expires_at and approval.expires_at <= now:
        _expire(journal, approval)
    elif approval.pending and approval.escalates_at and approval.escalates_at <= now:
        _escalate(journal, approval)
    withdraw_if_outdated(journal, approval)


def is_due(approval: Approval) -> bool:
    """Return whether a pending approval is past its time to expire or escalate."""
    moments = filter(None, [approval.expires_at, approval.escalates_at])
    return approval.pending and any(moment <= clock.now() for moment in moments)


def catch_up(approval: Approval) -> bool:
    """Apply the approval's deadlines ahead of the sweeper, and return whether any was due.

    A page calls this so that it offers no decision in vain.
    """
    if due := is_due(approval) or is_outdated(approval):
        with _locked_and_advanced(approval.run_id) as journal:
            apply_deadlines(journal, Approval.objects.get(id=approval.id))
    return due


def forget_void_votes() -> None:
    """Put each pending approval back in the queue of a voter whose vote is void, in case they may decide again."""
    voted_on = Approval.objects.filter(state=ApprovalState.PENDING, quorum__gt=1).exclude(decisions=None)
    for approval in list(voted_on.select_related("run").defer("words")):
        with suppress(Tampered):
            if void := approval_details([approval])[0].void:
                approval.decisions.filter(seq__in=void).delete()


def refusal_change(
    approval: Approval,
    opened: OpenedRecord,
    cause: Literal["person", "expired"],
    reason: str,
    *,
    by: str = "",
    revise: bool = False,
) -> Change:
    """Build the change that refuses the approval's call.

    A request for changes does not flag the run. `closing_flags` does, if the run ends without another try.
    """
    flags = [] if revise or opened.data["effect"] in NOT_WRITES else [Flag.WRITE_REJECTED]
    data: events.Refused = {"cause": cause, "reason": reason, "flags": flags}
    if revise:
        data["revise"] = True
    return Change.of(Entry(Type.REFUSED, data, **columns_of(approval, by)))


def handle_undecidable() -> None:
    """Handle pending approvals that too few people can decide, after people's rights have changed.

    One is withdrawn if today's policies would ask differently. Otherwise the admins and the agent's owner are notified.
    """
    alike = AlikePending("decisions__user")  # Someone who is away still counts where they have voted.
    short = [sample for sample in alike.samples() if Deciders.of(sample).are_too_few]
    for approval_id in sorted({each for sample in short for each in alike.ids_like(sample)}):
        approval = Approval.objects.get(id=approval_id)
        with suppress(Tampered), _locked_and_advanced(approval.run_id) as journal:
            approval.refresh_from_db()
            if not (approval.pending and Deciders.of(approval).are_too_few):
                continue
            if _policy_now_differs(journal, approval):
                reason = "Too few people could decide it, and the policies have changed. It meets them afresh."
                journal.append(close_change(approval, ApprovalState.WITHDRAWN, {"reason": reason}))
            else:
                outbox.tell_undecidable(approval)


def _policy_now_differs(journal: Journal, approval: Approval) -> bool:
    """Return whether today's policies would ask other people, fewer, or nobody."""
    if approval.kind != Kind.ACTION or approval.policy_version == store.current().version:
        return False
    opened = journal.opened(approval.seq)
    rule = edits.match_today(journal, approval, opened, opened.data["args"])[0].rule
    asked = Terms(**opened.data["terms"])
    today = (rule.then, list(rule.approvers), rule.quorum, rule.self_approval)
    return today != (Then.ASK, asked.approvers, asked.quorum, asked.self_approval)


def _expire(journal: Journal, approval: Approval) -> None:
    opened = journal.opened(approval.seq)
    reason = "Nobody decided before the deadline."
    journal.append(close_change(approval, ApprovalState.EXPIRED) + refusal_change(approval, opened, "expired", reason))
    if Terms(**opened.data["terms"]).cancels:
        operating.end(journal, f"Nobody decided on {approval.tool} before the deadline.", BACKENDS)


def _escalate(journal: Journal, approval: Approval) -> None:
    approval.escalates_at, asked_before = None, Deciders.of(approval).asked
    if approval.kind == Kind.OUTCOME:
        added = ["admins"]
        outbox.tell_admins(approval, "approval.escalated")
    else:
        terms = Terms(**journal.opened(approval.seq).data["terms"])
        waited = (clock.now() - approval.created_at).total_seconds()
        added = list(dict.fromkeys(name for step in terms.escalate if step["after"] <= waited for name in step["to"]))
        approval.groups = joined(terms.groups_after(waited))
        if later := [step["after"] for step in terms.escalate if step["after"] > waited]:
            approval.escalates_at = approval.created_at + timedelta(seconds=later[0])
        outbox.tell_deciders(approval, "approval.escalated", added)
    deciders = Deciders.of(approval)
    deciders.note_as_recipients()
    if approval.told is not None:  # The notices above reach whom this adds. A sweep tells anyone else who is new.
        approval.told = with_names(approval.told, *deciders.asked - asked_before)
    approval.save(update_fields=["groups", "escalates_at", "put_to", "told"])
    journal.append(Entry(Type.ESCALATED, {"to": added}, **columns_of(approval)))


@contextmanager
def _locked_and_advanced(run_id: str) -> Iterator[Journal]:
    """Lock a run. If it is an outside agent's thread and the block makes it due, advance it after the commit."""
    with locked(run_id) as journal:
        yield journal
        advance_thread_if_due(journal.run, BACKENDS)


# Approvals whose tool has changed.


def withdraw_outdated(assignments: dict[str, rollout.Assignment]) -> None:
    """Withdraw the outdated approvals that these agents opened in versions that no longer take runs."""
    pending = Approval.objects.filter(state=ApprovalState.PENDING, kind=Kind.ACTION).select_related("run")
    for name, assignment in assignments.items():
        at_work = [assignment.in_force, *assignment.finishing]
        for approval in list(pending.filter(run__agent=name).exclude(run__version__in=at_work).defer("words")):
            with suppress(Tampered):
                if is_outdated(approval):
                    with _locked_and_advanced(approval.run_id) as journal:
                        withdraw_if_outdated(journal, Approval.objects.get(id=approval.id))


def is_outdated(approval: Approval) -> bool:
    """Return whether the approval should be withdrawn because its tool has changed."""
    return _withdrawal(Journal(approval.run), approval) is not None


def withdraw_if_outdated(journal: Journal, approval: Approval) -> None:
    """Withdraw the approval if its tool has changed. `journal` is that of its run, which is locked."""
    if data := _withdrawal(journal, approval):
        journal.append(close_change(approval, ApprovalState.WITHDRAWN, data))


def _withdrawal(journal: Journal, approval: Approval) -> events.Closing | None:
    """Return the data of the event that withdraws it, or None if it still stands."""
    run = journal.run
    is_hosted_action = approval.pending and approval.kind == Kind.ACTION and not run.outside
    if not is_hosted_action or not (agent := PublishedAgent.objects.filter(name=run.agent).first()):
        return None
    opened = journal.opened(approval.seq)
    version = opened.data.get("agent_version", run.version)
    if version == agent.version or not (reason := _describe_tool_change(opened, version, agent)):
        return None
    if run.version in rollout.assignments().get(agent.name, rollout.Assignment("")).finishing:
        return None  # A worker with the code that asked will finish it.
    # A worker that still has the old code asks again in the old way. That must not go round for ever.
    closings = journal.select(step=approval.step, type=Type.CLOSED)
    if any(each.data.get("agent_version") == agent.version for each in closings):
        return None
    return {"reason": reason, "agent_version": agent.version}


def _describe_tool_change(opened: OpenedRecord, version: str, agent: PublishedAgent) -> str:
    """Return how the tool has changed since the approval was opened, or an empty string."""
    had = AgentVersion.objects.filter(agent=agent.name, version=version).values_list("tools", flat=True).first()
    if opened.tool in (had or []) and opened.tool not in agent.tools:
        return "The agent no longer has this tool, so approving could not run it."
    tool = PublishedTool.objects.filter(name=opened.tool, outside=False).first()
    if tool and (tool.schema, tool.effect) != (codec.plain(opened.data["schema"]), opened.data["effect"]):
        return "The tool has changed since this was asked. If the call still fits it, people are asked again."
    return ""
