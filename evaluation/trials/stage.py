"""A throwaway installation with today's agents in it, put back as it was before each trial."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from approvals.gate import BACKENDS
from approvals.policies.options import read_rule
from approvals.policies.rules import Rule
from evaluation.cases.shape import Case
from evaluation.sandbox import driver
from evaluation.sandbox.database import DatabaseSnapshot, throwaway
from evaluation.trials.trial import FaultInjector, Trial
from runs import clock
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from sayso.builtin_tools import ASK_PERSON as QUESTION
from sayso.options import TOOL_NAME
from sayso.tools import NOT_WRITES


class Stage:
    def __init__(self, catalog: Catalog, policies: Sequence[Rule] | None) -> None:
        self.catalog, self._has_policies = catalog, policies is not None
        worker = LocalWorker(catalog, BACKENDS)
        worker.publish()
        worker.sign_off()
        self._requester = driver.create_users()
        if policies:
            driver.set_policies(policies)
        self._fresh = DatabaseSnapshot()

    def play(self, case: Case, injector: FaultInjector | None = None) -> Trial:
        """Restore the installation, play a case, and return the trial."""
        self._fresh.restore()
        clock.shift = timedelta()
        if case.at:
            clock.shift = case.at - clock.now()
        if not self._has_policies and (reads := self._decided_reads(case)):
            driver.set_policies([read_rule({"name": "decided-in-the-case", "tools": reads, "then": "ask"})])
        trial = Trial(case, self.catalog, self._requester, injector or FaultInjector())
        trial.go_on()
        return trial

    def _decided_reads(self, case: Case) -> list[str]:
        """Return the reads for which the case has a decision.

        With no policies, only writes would be put to a person.
        """
        writes = {name for name, tool in self.catalog.tools.items() if tool.effect not in NOT_WRITES}
        return sorted(filter(TOOL_NAME.fullmatch, {each.tool for each in case.decisions} - writes - {QUESTION}))


@contextmanager
def open_stage(catalog: Catalog, policies: Sequence[Rule] | None = None) -> Iterator[Stage]:
    with throwaway():
        yield Stage(catalog, policies)
