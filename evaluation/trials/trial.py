"""Plays one case through the real engine."""

import copy
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from approvals.answering.deciding import Answer
from approvals.answering.granting import GrantRequest
from approvals.gate import BACKENDS, ApprovalGate
from approvals.models import Approval, ApprovalState, Choice, Kind
from evaluation.cases.shape import Case, RecordedDecision, RecordedReply
from evaluation.sandbox import driver
from evaluation.sandbox.driver import MAX_WAITS, Driver
from evaluation.sandbox.workspaces import SavedFiles, starting_from
from evaluation.scores.trace import Trace, TraceReader
from evaluation.trials.signals import RecordedSignals
from evaluation.trials.standins import (
    Invoke,
    RecordedCatalog,
    RecordedReturns,
    Recording,
    Script,
    ScriptedModel,
    StandIns,
    WatchedModel,
    accepting_masks,
    really,
    stand_in,
)
from people.roles import Actor
from runs import starting
from runs.engine.catalog import Catalog
from runs.engine.lease import Lease
from runs.engine.outcomes import may_land_until
from runs.gate import Proposal, Verdict
from runs.history import History
from runs.journal import Journal
from runs.llm.providers import Model
from runs.models import Run
from runs.states import State
from sayso import Tool, ToolCall, codec
from sayso.exceptions import Invalid, InvalidValue, suggest
from sayso.tools import NOT_WRITES


class FaultInjector:
    """The hooks through which a drill interferes with a trial. They do nothing until they are overridden."""

    def tool(self, trial: "Trial", tool: Tool, args: dict[str, Any], call: ToolCall, proceed: Callable[[], Any]) -> Any:
        """Make one attempt at a tool, on the tool's own thread. `proceed` has the effect and gives the recorded result.

        To be slow, shorten `timeout` and call `trial.hang()`, before or after `proceed`.
        """
        return proceed()

    def timeout(self, tool: Tool) -> float:
        """Return an attempt's timeout in real seconds.

        A stand-in answers at once, and a busy machine must not make it seem slow.
        """
        return max(tool.timeout, 30)

    def model(self, trial: "Trial", name: str) -> None:
        """Run before each request to a model. What this raises, the provider is taken to have raised."""

    def point(self, trial: "Trial", name: str) -> None:
        """Run at each of the worker's `runs.faults` points. Raise `sandbox.driver.Crash` to die there."""

    def waiting(self, trial: "Trial", approval: Approval) -> None:
        """Run once for each approval, before the case answers it. `trial.driver.wait` moves the clock."""

    def loses_signal(self, key: str) -> bool:
        """Run for each of the case's signals, when its wait begins. Return True to keep it from coming."""
        return False


class RecordedDenials(ApprovalGate):
    """A gate that also denies what the case records as denied, since the trial may lack the policy that did."""

    def __init__(self, decisions: Recording[RecordedDecision]) -> None:
        self._decisions = decisions

    def judge(self, proposal: Proposal) -> Verdict:
        key = f"{proposal.run.id}-{proposal.step.number}"
        decision = self._decisions.peek(key, proposal.tool.name, proposal.args)
        if decision and decision.decision == "deny":
            self._decisions.take(key, proposal.tool.name, proposal.args)
            return Verdict("deny", decision.reason or "A policy denies it.")
        return super().judge(proposal)


class Trial:
    """One playing of one case: it starts the run, gives the case's decisions and signals, and skips the waits.

    Its runs can be read until the stage plays the next one. Its other attributes stay.
    """

    def __init__(self, case: Case, catalog: Catalog, requester: Actor, injector: FaultInjector) -> None:
        self.case, self.injector, self._requester = case, injector, requester
        self.runs: list[Run] = []
        """One for each turn that was started."""
        self.answered: list[Approval] = []
        """What was put to a person, in order."""
        self.unanswered: list[str] = []
        """The question at which it stopped, because the case has no answer to it."""
        self.problems: list[str] = []
        """Where the case did not cover what happened, such as a call with no recorded result."""
        self.seconds = 0.0
        self.stand_ins = StandIns(case.results, self.problems.append)
        self.ledger = self.stand_ins.ledger
        self._decisions, self._seen = Recording(case.decisions), set[str]()
        self.driver = Driver(copy.copy(catalog), replace(BACKENDS, gate=RecordedDenials(self._decisions)))
        self._put_stand_ins_in(self.driver.worker.catalog)
        self._children = Recording(case.children)
        self.signals = RecordedSignals(case.signals, injector.loses_signal)
        self._released = threading.Event()

    def go_on(self) -> None:
        """Play until the last turn has ended or one is stuck. After resuming a stuck run, call it again."""
        began, turns = time.perf_counter(), [self.case.input, *self.case.follow_ups]
        vars(self).pop("trace", None)
        vars(self).pop("files", None)
        catalog = self.driver.worker.catalog
        try:
            self._check_real_tools(catalog)
            with accepting_masks(catalog.tools.values()), starting_from(catalog, self.case.workspace):
                while (not self.runs or self._settle()) and len(self.runs) < len(turns):
                    self._start(turns[len(self.runs)])
        except Invalid as refusal:
            self.problems.append(f"The case does not fit the agent. {refusal}")
        finally:
            self.release()
            self.driver.worker.folders.close()
        self.seconds += time.perf_counter() - began

    @cached_property
    def trace(self) -> Trace:
        return TraceReader().trace(
            run if run.state == State.COMPLETED else Run.objects.get(id=run.id) for run in self.runs
        )

    @cached_property
    def files(self) -> SavedFiles:
        """What the workspace holds at the end."""
        return SavedFiles([Run.objects.get(id=run.id) for run in self.runs])

    def hang(self) -> None:
        """Keep a stand-in from returning until `release`, which the end of the trial calls too."""
        self._released.wait()

    def release(self) -> None:
        """Let hanging attempts return, and wait until the journal has their late results."""
        self._released.set()
        for thread in threading.enumerate():
            if thread.name == "sayso-late":
                thread.join()

    def _check_real_tools(self, catalog: Catalog) -> None:
        for name in self.case.real_tools:
            if name not in catalog.tools:
                raise Invalid(f"`real_tools` names {name!r}, which no agent has. {suggest(name, catalog.tools)}")
            if catalog.tools[name].effect not in NOT_WRITES:
                raise Invalid(f"`real_tools` names {name}, which is a write. Give it `results` instead.")

    def _start(self, input: Any) -> None:
        case, earlier = self.case, self.runs[-1].id if self.runs else None
        files = [each.file for each in case.files if each.turn == len(self.runs) + 1]
        request = starting.RunRequest(case.agent, input, case.context, case.labels, case.budget, earlier, files=files)
        self.runs.append(starting.start(self._requester, request))

    def _settle(self) -> bool:
        """Play the present turn as far as it goes, and return whether it completed."""
        for _ in range(MAX_WAITS):
            self.driver.work(partial(self.injector.point, self))
            self.runs[-1] = run = Run.objects.get(id=self.runs[-1].id)
            if run.state == State.COMPLETED:
                return True
            if self.case.signals and self.signals.send_due():
                continue
            if self._stop_delayed():
                continue
            if approval := Approval.objects.filter(state=ApprovalState.PENDING).order_by("id").first():
                approval.run = run if approval.run_id == run.id else approval.run
                if not self._attend_to(approval):
                    return False
            elif timer := self.driver.next_timer():
                self.driver.wait_until(min(timer, self.signals.next_at or timer))
            else:
                return False
        raise Invalid(f"The run was still waiting after {MAX_WAITS:,} decisions and timers.")

    def _stop_delayed(self) -> bool:
        """Stop the first delayed call that the case stops, and return whether there was one."""
        if not any(each.decision == "stop" for each in self.case.decisions):
            return False
        for each in driver.delayed_calls():
            about = f"{each.call.run_id}-{each.call.step}", each.call.tool, each.record.data["args"]
            if (decision := self._decisions.peek(*about)) and decision.decision == "stop":
                self._decisions.take(*about)
                driver.stop(each.call, decision.reason)
                return True
        return False

    def _attend_to(self, approval: Approval) -> bool:
        """Answer an approval from the case. Return False if the case has no answer and none can be assumed."""
        if first_sight := approval.id not in self._seen:
            self._seen.add(approval.id)
            if type(self.injector).waiting is not FaultInjector.waiting:
                self.injector.waiting(self, approval)
                approval = Approval.objects.select_related("run").get(id=approval.id)
                if not approval.pending:
                    return True
        shown = Journal(approval.run).opened(approval.seq).data
        if approval.kind == Kind.OUTCOME:
            self._find_out(approval, shown["key"], first_sight=first_sight)
            return True
        if "refused" in shown:
            raise Invalid(
                f"The question's type refuses the case's answer: {InvalidValue(shown['refused']['problems'])}"
            )
        decision = self._decisions.take(f"{approval.run_id}-{approval.step}", approval.tool, shown["args"])
        if decision is None and approval.kind == Kind.QUESTION:
            self.unanswered.append(shown["args"]["question"])
            return False
        if decision is None:
            self._give(approval, Answer(Choice.APPROVE))
        elif decision.decision == "stop":  # Without a delay to stop it in, the same person would have rejected it.
            self._give(approval, Answer(Choice.APPROVE) if "delay" in shown else Answer(Choice.REJECT, decision.reason))
        elif decision.decision == "expire":
            assert approval.expires_at
            self.driver.wait_until(approval.expires_at)
        elif decision.after and first_sight:
            self.driver.wait(decision.after)
        else:
            edited = None if decision.edit is None else {**shown["args"], **decision.edit}
            said = codec.exact(decision.answer)
            if said is not None and "schema" not in shown:  # YAML reads the text 42 as a number.
                said = codec.as_text(said)
            grant = GrantRequest(**dict(decision.grant)) if decision.grant else None
            self._give(approval, Answer(decision.decision, decision.reason, edited, answer=said, grant=grant))
        return True

    def _find_out(self, approval: Approval, key: str, *, first_sight: bool) -> None:
        """Answer whether a write happened, from the stand-ins' ledger."""
        # The attempt is given its time first, as it would be by anyone who is warned that it may still land.
        if first_sight and (until := may_land_until(History.of(approval.run).steps[approval.step - 1])):
            self.driver.wait_until(until)
        elif effect := self.stand_ins.landed(key):
            self._give(approval, Answer(Choice.HAPPENED, result=effect.result))
        else:
            self._give(approval, Answer(Choice.NOT_HAPPENED))

    def _give(self, approval: Approval, answer: Answer) -> None:
        driver.answer(approval, answer)
        self.answered.append(approval)

    def _put_stand_ins_in(self, catalog: Catalog) -> None:
        """Make the catalog give stand-ins for tools, and scripted or watched models.

        The engine asks its catalog before every attempt and every hook, however the tool was reached.
        """
        vars(catalog).update(as_called=self._stand_in)
        script = Script(self.driver, self._replies_for, self.problems) if isinstance(catalog, RecordedCatalog) else None

        def watched(model: Model) -> Model:
            asked = ScriptedModel(model.name, script) if script else model
            return WatchedModel(
                model.name, asked, partial(self.injector.model, self, model.name), settings=asked.settings
            )

        catalog.models = {name: [*map(watched, models)] for name, models in catalog.models.items()}

    def _replies_for(self, lease: Lease) -> list[RecordedReply]:
        if not lease.run.parent_id:
            return self.case.replies
        child = self._children.take(lease.run.id, lease.run.agent, codec.plain(lease.history.input))
        return child.replies if child else []

    def _stand_in(self, tool: Tool) -> Tool:
        answer: Invoke = partial(self.stand_ins.answer, tool)
        hooks = self.stand_ins.hooks(tool)
        if tool.name in self.case.real_tools and tool.effect in NOT_WRITES:
            answer = partial(really, tool, tool.invoke)
            hooks = {kind: partial(really, tool, hook) for kind, hook in tool.hooks.items()}

        def invoke(args: dict[str, Any], call: ToolCall) -> Any:
            return self.injector.tool(self, double, args, call, partial(answer, args, call))

        double = stand_in(tool, invoke, hooks)
        double.timeout = self.injector.timeout(tool)
        vars(double).update(returns=tool.returns and RecordedReturns(tool, tool.returns, self.case.results))
        return double
