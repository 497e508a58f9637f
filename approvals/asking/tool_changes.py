"""Withdraws a pending approval whose tool has changed since it was asked, because approving it could not run it.

The run then goes on with today's tool. It asks afresh, or tells the agent that the arguments no longer fit.
"""

from contextlib import suppress

from approvals.asking.lifecycle import closing
from approvals.models import Approval, ApprovalState, Kind
from people.keys import Tampered
from people.prepared import Prepared
from runs.engine import rollout
from runs.journal import Journal, Record, Type, locked
from runs.models import AgentVersion, PublishedAgent, PublishedTool
from sayso import codec

_AGENT = Prepared(lambda name: PublishedAgent.objects.filter(name=name))


def withdraw_outdated(assignments: dict[str, rollout.Assignment]) -> None:
    """Look through what these agents asked in any version that no longer takes runs."""
    pending = Approval.objects.filter(state=ApprovalState.PENDING, kind=Kind.ACTION).select_related("run")
    for name, assignment in assignments.items():
        at_work = [assignment.in_force, *assignment.finishing]
        for approval in list(pending.filter(run__agent=name).exclude(run__version__in=at_work).defer("words")):
            with suppress(Tampered):
                if is_outdated(approval):
                    with locked(approval.run_id) as journal:
                        withdraw_if_outdated(journal, Approval.objects.get(id=approval.id))


def is_outdated(approval: Approval) -> bool:
    return _withdrawal(Journal(approval.run), approval) is not None


def withdraw_if_outdated(journal: Journal, approval: Approval) -> None:
    """`journal` is that of the approval's run, which is locked."""
    if data := _withdrawal(journal, approval):
        journal.append(closing(approval, ApprovalState.WITHDRAWN, **data))


def _withdrawal(journal: Journal, approval: Approval) -> dict[str, str] | None:
    """Return the data of the event that withdraws it, or None if it still stands."""
    run = journal.run
    if not approval.pending or approval.kind != Kind.ACTION or run.outside or not (agent := _AGENT.first(run.agent)):
        return None
    [opened] = journal.select(seq=approval.seq)
    version = opened.data.get("agent_version", run.version)
    if version == agent.version or not (reason := _change(opened, version, agent)):
        return None
    if run.version in rollout.assignments().get(agent.name, rollout.Assignment("")).finishing:
        return None  # A worker with the code that asked will finish it.
    # A worker that still has the old code asks again in the old way. That must not go round for ever.
    closings = journal.select(step=approval.step, type=Type.CLOSED)
    if any(each.data.get("agent_version") == agent.version for each in closings):
        return None
    return {"reason": reason, "agent_version": agent.version}


def _change(opened: Record, version: str, agent: PublishedAgent) -> str:
    had = AgentVersion.objects.filter(agent=agent.name, version=version).values_list("tools", flat=True).first()
    if opened.tool in (had or []) and opened.tool not in agent.tools:
        return "The agent no longer has this tool, so approving could not run it."
    tool = PublishedTool.objects.filter(name=opened.tool, outside=False).first()
    if tool and (tool.schema, tool.effect) != (codec.plain(opened.data["schema"]), opened.data["effect"]):
        return "The tool has changed since this was asked. If the call still fits it, people are asked again."
    return ""
