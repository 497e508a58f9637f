"""Runs the reads of one reply, or of one batch, side by side.

Only the tools run in parallel, each as a `Job`. The thread that holds the lease clears them in the order asked, and
records each result as it comes, so the journal has one writer and needs no lock.

This is only a head start. It makes first attempts at calls that are allowed however their neighbours end, and stops at
anything else: a write, a question, a refusal, a wait or a retry. It returns with nothing under way, and whatever is
left is then taken one step at a time.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from itertools import chain, combinations, islice, takewhile
from typing import TYPE_CHECKING

from runs.database import share_connection
from runs.engine import clearance, jobs, pacing
from runs.engine.attempts import Attempt
from runs.engine.lease import Lease, Lost, Suspended
from runs.engine.workspaces import Lender, Loan
from runs.engine.writer import MustWait
from runs.gate import Proposal, Verdict
from runs.journal import Stale
from runs.states import Flag, StepState
from runs.workspaces.snapshots import WorkspaceError
from sayso import Tool
from sayso.tools import Effect

if TYPE_CHECKING:
    from runs.engine.calls import HostedCallHandler


def attempt_together(lease: Lease, calls: Iterable["HostedCallHandler | None"]) -> None:
    """Attempt the reads with which these calls begin, if there are several. None stands for another kind of step.

    It raises `Suspended` if the worker must let go of the run, but only once the reads under way are recorded.
    """
    reads = takewhile(_is_new_read, calls)
    if len(first := list(islice(reads, 2))) == 2:
        _Group(lease).run(filter(None, chain(first, reads)))


def _is_new_read(call: "HostedCallHandler | None") -> bool:
    """Check whether a call is a read that has yet to be tried. A retry goes alone, in case company made it fail."""
    if call is None or call.step.state is not StepState.PENDING or call.step.attempts:
        return False
    return all(tool.effect is Effect.READ and tool.max_parallel > 1 for tool in _with_fallbacks(call.tool))


def _with_fallbacks(tool: Tool | None) -> Iterator[Tool]:
    while tool:
        yield tool
        tool = tool.fallback


def _flags_from(tool: Tool) -> set[Flag]:
    """Return the flags that a call of a read may give its run."""
    flags = {Flag.UNVERIFIED, Flag.DEGRADED} if tool.fallback else {Flag.UNVERIFIED}
    return flags | {Flag.TAINTED} if any(each.untrusted for each in _with_fallbacks(tool)) else flags


@dataclass(eq=False)
class _Read:
    """A read that is under way."""

    call: "HostedCallHandler"
    proposal: Proposal
    attempt: Attempt


class _Group:
    """The reads that one run has under way."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._reads: list[_Read] = []
        self._flags: set[Flag] = set()
        """Those that its reads may give the run. Every read under way is allowed with any of them, and without."""
        self._has_setback = False
        """Whether a read is to be tried again. No more are then started, which also spares a service in trouble."""
        self._loan: Loan | None = None
        self._any_ended = threading.Event()

    def run(self, calls: Iterable["HostedCallHandler"]) -> None:
        try:
            try:
                with suppress(MustWait, WorkspaceError):  # The step will meet it again in its turn.
                    all(map(self._start, calls))
            except Lost:
                raise
            except Suspended:
                self._collect_all()
                raise
            self._collect_all()
        finally:
            for read in self._reads:  # The lease or the database has gone, so the next claim makes them again.
                read.attempt.give_up()
            if self._loan:
                self._loan.is_spoilt |= bool(self._reads)
                self._loan.end()

    def _start(self, call: "HostedCallHandler") -> bool:
        """Start a read as soon as there is room for it. Return whether the next one may follow."""
        while not call.step.settled:
            self._collect_ended()
            while not self._has_setback and not self._has_room(call.tool):
                self._collect_next()
            with suppress(Stale):
                return not self._has_setback and self._try_to_start(call)
        return True

    def _has_room(self, tool: Tool) -> bool:
        return len(self._reads) < min(each.max_parallel for each in (tool, *(read.call.tool for read in self._reads)))

    def _try_to_start(self, call: "HostedCallHandler") -> bool:
        lease, step, tool = self._lease, call.step, call.tool
        if pacing.exceeded(lease, step) or not pacing.is_ready(lease, step) or not _is_new_read(call):
            return False
        if lease.breakers.has_opened(clearance.circuit_of(tool)) or jobs.is_low_on_room(tool.name):
            return False
        if (valid := clearance.validate(lease, step, tool)) is None:
            return True
        if not self._may_join(valid.proposal):
            return False
        if not (cleared := clearance.clear(lease, step, tool, call.preview)):
            return step.settled
        if not self._loan and (lender := Lender.of(lease.worker.folders, lease.agent, lease.run, lease.history)):
            self._loan = Loan(lender, is_shared=True)
        if not (attempt := call.prepare(cleared, self._loan)):
            return False
        if unstarted := attempt.begin():
            call.record(attempt, unstarted)
            return False
        self._reads.append(_Read(call, valid.proposal, attempt))
        assert attempt.job
        attempt.job.when_done(self._any_ended.set)
        return True

    def _may_join(self, proposal: Proposal) -> bool:
        """Check that no verdict in the group would depend on which of its reads ended first."""
        flags = self._flags | _flags_from(proposal.tool)
        others = [read.proposal for read in self._reads] if flags != self._flags else []
        self._flags = flags
        return all(map(self._is_allowed_regardless, [proposal, *others]))

    def _is_allowed_regardless(self, proposal: Proposal) -> bool:
        """Check whether a call is allowed on the same terms, whichever of the group's flags the run comes to have."""
        verdict = self._judged_with(proposal, ())
        if verdict.then != "allow" or ("grant" in verdict.basis and Flag.TAINTED in self._flags):
            return False  # Outsiders' text ends a grant, even in a run that is tainted already.
        new = self._flags - set(self._lease.run.flag_list)
        cases = (flags for count in range(len(new)) for flags in combinations(new, count + 1))
        others = (self._judged_with(proposal, flags) for flags in cases)
        return all((each.then, each.basis, each.delay) == ("allow", verdict.basis, verdict.delay) for each in others)

    def _judged_with(self, proposal: Proposal, flags: Iterable[Flag]) -> Verdict:
        run = copy(self._lease.run)
        run.flags = " ".join(sorted([*run.flag_list, *flags]))
        return self._lease.gate.judge(proposal._replace(run=run))

    def _collect_all(self) -> None:
        while self._reads:
            self._collect_next()

    def _collect_next(self) -> None:
        """Wait until a read is over, and record it. During a slow one, no database connection is held."""
        count, seconds = len(self._reads), jobs.QUICK_SECONDS
        while len(self._reads) == count:
            soonest = min(read.attempt.deadline for read in self._reads) - time.monotonic()
            if not self._any_ended.wait(max(0, min(seconds, soonest))):
                share_connection()
            self._collect_ended()
            seconds = jobs.POLL_SECONDS

    def _collect_ended(self) -> None:
        self._any_ended.clear()
        for read in [read for read in self._reads if read.attempt.is_over()]:
            result = read.attempt.finish()
            self._reads.remove(read)
            read.call.record(read.attempt, result)
            self._has_setback |= not read.call.step.settled
