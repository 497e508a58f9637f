"""Drives a hosted run: a worker claims it, executes it until it waits or ends, and releases it."""

import contextvars
import logging
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, Subquery

from runs import broker, clock, faults
from runs.conversations import latest_earlier, line_to
from runs.database import DATABASE_AWAY, outage_of
from runs.engine import calls, cancelling, family, pacing, workspaces
from runs.engine.lease import Lease, Lost, Suspended
from runs.engine.retries import Breakers
from runs.engine.rollout import queue_for
from runs.engine.undoing import UndoStopped, run_undo
from runs.engine.user_code import describe, trace
from runs.engine.workers import LocalWorker
from runs.engine.workflows import WorkflowFailed, run_workflow
from runs.engine.writer import Waiting, closing_flags, defer_tampered_run
from runs.history import History
from runs.journal import Entry, Journal, Stale, Type, events, locked
from runs.llm import undone_writes
from runs.loop.agent_loop import ModelStopped, run_agent
from runs.models import Circuit, PublishedAgent, Run
from runs.states import ENDED, LIVE, Flag, Pause, Wait
from runs.steps import Step
from runs.workspaces import sharing
from runs.workspaces.snapshots import WorkspaceError
from sayso import Agent, Tool
from sayso.agents import Workflow
from sayso.exceptions import NotFound, Tampered

log = logging.getLogger(__name__)

MAX_CRASHES = 4
# From here on a run is tried beside no other suspect, so that one which kills workers does not take others with it.
SUSPECT_CRASHES = 2


def drive(worker: LocalWorker, run_id: str) -> None:
    """Claim a run and take it as far as it can go. This does nothing if the run is not due, or is another worker's."""
    try:
        with worker.busy(), ExitStack() as cleanup:
            if lease := _claim(worker, run_id, cleanup):
                cleanup.enter_context(worker.holding(lease))
                contextvars.copy_context().run(_run_claimed, lease)  # What a workflow sets there must not outlast it.
                worker.histories.keep(lease.run, lease.history)
                family.offer_slots(lease.run)
    except (Lost, NotFound):
        pass
    except Tampered as error:
        log.error("%s It is not executed.", error)
        defer_tampered_run(run_id, worker.backends.notifier)
    except DATABASE_AWAY as error:
        log.warning("%s Run %s will be taken up again when its lease runs out.", outage_of(error), run_id)


def _claim(worker: LocalWorker, run_id: str, cleanup: ExitStack) -> Lease | None:
    """Return a lease on a run, or None if this worker may not take it now."""
    runs = Run.objects.annotate(
        has_circuits=Exists(Circuit.objects.all()),
        in_force=Subquery(PublishedAgent.objects.filter(name=OuterRef("agent")).values("version")),
    )
    if (seen := runs.filter(id=run_id).first()) is None or not _may_take(worker, seen):
        return None
    worker.rollout.catch_up(seen.agent, seen.in_force)
    if not worker.rollout.takes(seen.agent, seen.version):
        version = worker.rollout.assignments[seen.agent].version_for(seen.version)
        broker.wake(run_id, queue_for(seen.agent, version), True)
        return None
    journal, breakers = Journal(seen), Breakers(known_healthy=not seen.has_circuits)
    # Read first: a long journal must not use up the lease, and one that cannot be read must not be added to.
    history = worker.histories.take(journal)
    faults.point("before:claim")
    # The swap alone settles a race, unless the claim rests on more than the head: a lease's end, or siblings' slots.
    if not seen.leased and not seen.slots and not worker.draining:
        with suppress(Stale):
            return _record_claim(worker, journal, history, breakers)
    with locked(run_id) as journal:
        run = journal.run
        if not (_may_take(worker, run) and worker.rollout.takes(run.agent, run.version)):
            return None
        if run.leased and run.crashes >= SUSPECT_CRASHES:
            if not worker.quarantine.acquire(blocking=False):
                return None
            cleanup.callback(worker.quarantine.release)
        if run.state in LIVE and not run.leased and family.has_no_slot(run):
            journal.append(Waiting(Wait.SLOT, awaits=run.parent_id or "").entry)
            return None
        for record in journal.read(since=seen) if run.head_seq != seen.head_seq else []:
            history.apply(record)
        return _record_claim(worker, journal, history, breakers)


def _record_claim(worker: LocalWorker, journal: Journal, history: History, breakers: Breakers) -> Lease:
    """Record the claim, which moves the fence, and return the lease."""
    run, catalog = journal.run, worker.catalog
    agent = catalog.agents[run.agent]
    data: events.Claimed = {
        "worker": worker.name,
        "until": clock.after(settings.SAYSO_LEASE_SECONDS),
        "recovered": run.leased,
        "version": catalog.versions[run.agent],
        "budget": {name: limit for name, limit in vars(agent.budget).items() if limit is not None},
    }
    history.apply(*journal.append(Entry(Type.CLAIMED, data)))
    return Lease(worker, agent, journal, history, breakers)


def _may_take(worker: LocalWorker, run: Run) -> bool:
    own = worker.leases.get(run.id)
    is_own = run.leased and own and own.fence == run.fence  # It looks lapsed only because the heartbeat is behind.
    return run.needs_worker(clock.now()) and run.agent in worker.catalog.agents and not is_own and not worker.draining


def _run_claimed(lease: Lease) -> None:
    """Execute a claimed run, and record its end or else release it."""
    try:
        _retry_if_stale(lambda: _check_start(lease))
        ending = _execute(lease)
        _retry_if_stale(lambda: _finish(lease, ending))
    except Lost:
        raise
    except Suspended:
        if lease.held:
            _retry_if_stale(lambda: _release(lease))


def _retry_if_stale(action: Callable[[], None]) -> None:
    """Repeat an action for as long as someone else's event gets in ahead of its own."""
    while True:
        with suppress(Stale):
            return action()


def _check_start(lease: Lease) -> None:
    """Stop a run that is in a crash loop or must wait for an earlier turn. Pass on earlier turns' taint and undos."""
    lease.require_running()
    if lease.run.crashes >= MAX_CRASHES:
        lease.pause(Pause.CRASH_LOOP, f"Its worker was lost {MAX_CRASHES} times in a row at the same place.")
    if not lease.history.steps and (awaited := _unfinished_before(lease.run)):
        if spent := pacing.exceeded(lease, None):
            lease.pause(Pause.BUDGET, spent)
        lease.park(Waiting(Wait.TURN, awaits=awaited))
    if lease.run.continues_id:
        _inherit(lease)


def _inherit(lease: Lease) -> None:
    """Pass on to a turn the taint of those before it, and tell it of their writes that have been undone."""
    run = lease.run
    if Flag.TAINTED not in run.flag_list and (source := latest_earlier(run, Q(flags__contains=Flag.TAINTED))):
        lease.commit(Entry(Type.INHERITED, {"run": source.id, "flags": [Flag.TAINTED]}))
    if not (lease.history.steps or lease.history.undone_before) and (undone := undone_writes.undone_before(run)):
        lease.commit(Entry(Type.UNDO_NOTED, {"calls": undone}))


def _unfinished_before(run: Run) -> str | None:
    """Return the id of an earlier turn that has not ended, or of a cancelled run with a call still under way."""
    if run.continues_id is None:
        return None
    at_work = Run.objects.filter(~Q(state__in=ENDED) | cancelling.is_winding_up(), conversation=run.conversation)
    if not (others := list(at_work.exclude(id=run.id).order_by("id"))):
        return None
    turns = set(line_to(run.continues_id).exclude(state__in=ENDED).values_list("id", flat=True))
    return next((each.id for each in others if each.id in turns or each.ended), None)


def _execute(lease: Lease) -> Entry:
    """Run the workflow, the model loop or the undo, and return the event that ends the run."""
    agent = lease.agent
    assert isinstance(agent, Agent | Workflow)
    try:
        if not lease.run.is_operators_undo:  # It would get a new copy of the source, not the files that it is about.
            _retry_if_stale(lambda: workspaces.set_up(lease))
        if lease.history.undo is not None:
            output: object = run_undo(lease)
        else:
            output = run_workflow(lease, agent) if isinstance(agent, Workflow) else run_agent(lease, agent)
        return Entry(Type.COMPLETED, {"output": output, "flags": closing_flags(lease.history.steps)})
    except WorkflowFailed as failed:
        data: events.Failed = {"error": describe(failed.error), "traceback": trace(failed.error)}
        return Entry(Type.FAILED, data, step=failed.step.number if failed.step else None)
    except (ModelStopped, UndoStopped) as stopped:
        return Entry(Type.FAILED, {"error": str(stopped)}, step=stopped.step)
    except WorkspaceError as error:
        return Entry(Type.FAILED, {"error": str(error)})


def _finish(lease: Lease, ending: Entry) -> None:
    """Record the end of a run, and report it to its parent in the same transaction."""
    lease.require_running()
    with locked(lease.run.parent_id) if lease.run.parent_id else nullcontext() as parent:
        files = None
        if parent and ending.type is Type.COMPLETED:
            try:
                files = sharing.handed_back(parent, lease.run, lease.history)
            except WorkspaceError as error:
                ending = Entry(Type.FAILED, {"error": f"Its changes to the workspace were not kept. {error}"})
        told = lease.notifier.tell_ended(run := lease.run, lease.journal.authority)
        if ending.type == Type.FAILED and run.scheduled and not run.forked_from_id:  # No caller waits to see it fail.
            told += lease.notifier.tell_owner(run, "schedule.failed", f"{run.agent} {clock.now().date()}")
        lease.commit(told + ending)
        if parent:
            family.report_ending(parent, lease.run, lease.history, files)


def _release(lease: Lease) -> None:
    """Give up the lease. If the run has stopped, first settle its writes that are still in doubt."""
    look_again = []
    for step in lease.history.steps if lease.run.state not in LIVE else []:
        if step.doubts and (waiting := calls.wind_up(lease, step, _known_tool(lease, step))) and waiting.until:
            look_again.append(waiting.until)
    stop = lease.history.stop
    parent_id = lease.run.parent_id if stop and stop.type is Type.CANCELLED and stop.data["unsettled"] else None
    with locked(parent_id) if parent_id else nullcontext():
        lease.commit(Entry(Type.RELEASED, {"until": min(look_again, default=None)}))
        if parent_id:
            cancelling.report_writes_again(lease.run, lease.history)


def _known_tool(lease: Lease, step: Step) -> Tool | None:
    """Return a step's tool, or None in a crash loop, since its hooks may be what kills the worker."""
    return lease.worker.catalog.tools.get(step.tool) if lease.run.crashes < MAX_CRASHES else None
