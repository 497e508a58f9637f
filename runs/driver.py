"""Drives a hosted run: a worker claims it, executes it until it waits or ends, and releases it."""

import contextvars
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress

from django.conf import settings
from django.db import connection

from people.sql import Selected, Statement
from runs import broker, clock, faults
from runs.database import DATABASE_AWAY, Outage, outage_of
from runs.engine import calls, cancelling, earlier_turns, family, workspaces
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
from runs.loop.agent_loop import ModelStopped, run_agent
from runs.models import Circuit, PublishedAgent, Run
from runs.states import LIVE, Pause, Wait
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
OUTAGE_SECONDS = 2

_RUN = Selected(Run, "run")
_TO_CLAIM = Statement(
    f"SELECT {_RUN}, EXISTS (SELECT 1 FROM {Circuit._meta.db_table}),"
    f" (SELECT version FROM {PublishedAgent._meta.db_table} WHERE name = run.agent) FROM runs_run run WHERE id = :id"
)


def drive(worker: LocalWorker, run_id: str) -> None:
    """Claim a run and take it as far as it can go. This does nothing if the run is not due, or is another worker's."""
    try:
        with worker.busy(), ExitStack() as cleanup:
            if lease := _claim(worker, run_id, cleanup):
                cleanup.enter_context(worker.holding(lease))
                _run_through_outages(lease)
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
    if (row := _TO_CLAIM.first(id=run_id)) is None or not _may_take(worker, seen := _RUN.read(row)):
        return None
    has_circuits, in_force = row[len(_RUN) :]
    worker.rollout.catch_up(seen.agent, in_force)
    if not worker.rollout.takes(seen.agent, seen.version):
        version = worker.rollout.assignments[seen.agent].version_for(seen.version)
        broker.wake(run_id, queue_for(seen.agent, version), True)
        return None
    journal, breakers = Journal(seen), Breakers(known_healthy=not has_circuits)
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


def _run_through_outages(lease: Lease) -> None:
    """Execute a claimed run, and replay it under the same lease for as long as the database has no room for it.

    A full disk can take a claim and refuse the next step. If the lease ran out each time, that would count as a crash
    loop. An error with no known cause does count, since it may be this run's own.
    """
    is_behind = False
    while True:
        try:
            if is_behind:
                lease.reread()
            return contextvars.copy_context().run(_run_claimed, lease)  # What a workflow sets must not outlast it.
        except DATABASE_AWAY as error:
            if (outage := outage_of(error)) is Outage.UNREACHABLE or lease.worker.draining:
                raise
            log.warning("%s Run %s waits to go on.", outage, lease.run.id)
            connection.close()
            time.sleep(OUTAGE_SECONDS)
            is_behind = True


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
    """Stop a run that is in a crash loop or must wait for an earlier turn. Pass on what those turns have left."""
    lease.require_running()
    if lease.run.crashes >= MAX_CRASHES:
        lease.pause(Pause.CRASH_LOOP, f"Its worker was lost {MAX_CRASHES} times in a row at the same place.")
    if lease.run.continues_id:
        earlier_turns.await_end(lease)
        earlier_turns.inherit(lease)


def _execute(lease: Lease) -> Entry:
    """Run the run's program, and return the event that ends the run."""
    try:
        _retry_if_stale(lambda: workspaces.set_up(lease))
        output = _run_program(lease)
        return Entry(Type.COMPLETED, {"output": output, "flags": closing_flags(lease.history.steps)})
    except WorkflowFailed as failed:
        data: events.Failed = {"error": describe(failed.error), "traceback": trace(failed.error)}
        return Entry(Type.FAILED, data, step=failed.step.number if failed.step else None)
    except (ModelStopped, UndoStopped) as stopped:
        return Entry(Type.FAILED, {"error": str(stopped)}, step=stopped.step)
    except WorkspaceError as error:
        return Entry(Type.FAILED, {"error": str(error)})


def _run_program(lease: Lease) -> object:
    """Run the undo, the workflow or the model's loop, and return its output."""
    if lease.history.undo is not None:
        return run_undo(lease)
    if isinstance(agent := lease.agent, Workflow):
        return run_workflow(lease, agent)
    assert isinstance(agent, Agent)
    return run_agent(lease, agent)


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
        told = lease.notifier.tell_ended(lease.run, lease.journal.authority, has_failed=ending.type is Type.FAILED)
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
