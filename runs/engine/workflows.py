"""Runs a workflow function. To resume its run is to replay it: recorded steps answer from the journal."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any, NoReturn

from runs.engine import calls, children
from runs.engine.lease import Lease
from runs.engine.suspension import Latch, call_site
from runs.engine.user_code import describe
from runs.journal import Stale
from runs.states import Pause, State, StepKind, StepState
from runs.steps import Step
from sayso import ChildFailed, Outcome, Rejected, Tool, ToolError, Unverified, Write, codec, sizes
from sayso.agents import Runnable, Workflow
from sayso.builtin_tools import Delegation, Question, note_tool, plan_tool, sleep_tool
from sayso.context import inside_workflow
from sayso.exceptions import DefinitionError, InvalidValue
from sayso.options import check_number

_MAX_CAUSES = 20


class WorkflowFailed(Exception):
    """The workflow let an exception out. `step` is the step whose failure that was, if any."""

    def __init__(self, error: BaseException, step: Step | None) -> None:
        self.error, self.step = error, step


def run_workflow(lease: Lease, workflow: Workflow) -> Any:
    """Run a workflow from its top and return its output. Raises `WorkflowFailed`, or `Suspended` if it must wait."""
    latch = Latch()
    ctx = ReplayContext(lease, latch)
    given = copy.deepcopy(lease.history.input)
    entered = inside_workflow.set(True)
    try:
        arguments = [workflow.input.validate(given) if workflow.input else given] if workflow.takes_input else []
        output = latch.run(workflow.function, ctx, *arguments)
    except BaseException as error:  # Even sys.exit() in a workflow is only that run's failure.
        ctx.raise_if_suspended()
        ctx.require_all_replayed(f"raises {describe(error)}")
        raise WorkflowFailed(error, ctx.step_that_raised(error)) from None
    finally:
        inside_workflow.reset(entered)
    ctx.raise_if_suspended()
    ctx.require_all_replayed("returns")
    if sizes.exceeds(output, sizes.MAX_RESULT_BYTES):
        why = f"The workflow's output is larger than {sizes.MAX_RESULT_BYTES >> 20} MB. Return a reference to the data."
        raise WorkflowFailed(ValueError(why), None)
    return output


class ReplayContext:
    """The `sayso.Context` that a workflow is given."""

    def __init__(self, lease: Lease, latch: Latch) -> None:
        self._lease = lease
        self._taken = 0
        self._now: datetime = lease.history.fork.get("began", lease.history.started.at)
        self._latch = latch
        self._failures: list[tuple[Exception, Step, int]] = []
        """Each with its step, and with how far the workflow had come by then."""
        self._reusable: list[Step] = []
        """What it did while it was failing at a step that has since been tried again. None of it is done twice."""

    @property
    def context(self) -> dict[str, Any]:
        return copy.deepcopy(self._lease.history.context)

    def now(self) -> datetime:
        with self._latch:
            return self._now

    def call(self, tool: Tool, /, **args: Any) -> Any:
        if not isinstance(tool, Tool) and not self._latch.caught:
            raise DefinitionError(f"ctx.call takes a tool, and {tool!r} is not one. Put @tool above its function.")
        step = self._call(tool, args)
        assert step.ending
        outcome = step.outcome
        if step.state is StepState.REJECTED:
            raise Rejected(outcome["reason"], step.ending.actor or None)
        if step.state is StepState.FAILED:
            raise self._failure(ToolError(outcome["error"]), step)
        result = copy.deepcopy(outcome["result"])  # The workflow may change it, and the history's must stay as it was.
        if "unverified" in outcome:
            raise Unverified(f"{step.tool} ran. {outcome['unverified']}", result)
        try:  # Gives back the tool's own type, such as a dataclass, where today's still fits.
            return tool.returns.validate(result) if tool.returns else result
        except InvalidValue:
            return result

    def delegate(self, agent: Runnable | str, input: Any) -> Any:
        step = self._call(self._delegation(agent), {"input": input})
        if (outcome := _outcome(step)).state != State.COMPLETED:
            raise self._failure(ChildFailed(outcome), step)
        return outcome.output

    def map(self, agent: Runnable | str, inputs: Iterable[Any], concurrency: int = 10) -> list[Outcome]:
        to = self._delegation(agent)
        check_number("The concurrency of ctx.map", concurrency, whole=True)
        if isinstance(inputs, str | bytes | Mapping):
            raise DefinitionError("ctx.map takes a list of inputs. For a single one, use ctx.delegate.")
        if len(inputs := list(islice(inputs, children.MAX_CHILDREN + 1))) > children.MAX_CHILDREN:
            raise DefinitionError(f"ctx.map takes at most {children.MAX_CHILDREN:,} inputs. Map over parts of them.")
        if any(sizes.exceeds(each, sizes.MAX_ARGUMENT_BYTES) for each in inputs):
            raise DefinitionError(f"An input of ctx.map may be at most {sizes.MAX_ARGUMENT_BYTES >> 20} MB.")
        with self._latch:
            steps = [self._next(StepKind.TOOL, to.name, {"input": each}) for each in inputs]
            fresh = [step for step in steps if step.number not in self._lease.history.superseded]
            children.settle_map(self._lease, fresh, to, min(concurrency, children.MAX_CHILDREN))
        self._now = max((step.ending.at for step in fresh if step.ending), default=self._now)
        return [_outcome(step) for step in steps]

    def plan(self, steps: Sequence[str | tuple[str, str]]) -> None:
        pairs = [
            (each, "todo") if isinstance(each, str) else each for each in ([steps] if isinstance(steps, str) else steps)
        ]
        self.call(plan_tool(), steps=[{"text": text, "status": status} for text, status in pairs])

    def note(self, name: str, value: Any) -> None:
        self.call(note_tool(), name=name, text=codec.as_text(codec.as_stored(value)))

    def ask(
        self,
        question: str,
        choices: Sequence[str] | None = None,
        to: str | Sequence[str] | None = None,
        timeout: float | None = None,
    ) -> str:
        offered = {"choices": list(choices) if isinstance(choices, tuple) else choices} if choices else {}
        return str(self.call(Question(to, timeout), question=question, **offered))

    def sleep(self, seconds: float) -> None:
        if not self._latch.caught:
            check_number("The length of ctx.sleep", seconds, zero=True)
        with self._latch:
            step = self._next(StepKind.SLEEP)
            if not step.recorded:
                step.args = {"seconds": seconds}
            calls.settle(self._lease, [step], lambda name: sleep_tool())
        assert step.ending
        self._now = step.ending.at

    def _call(self, tool: Tool, args: dict[str, Any]) -> Step:
        if not self._latch.caught:
            self._lease.worker.check_name(self._lease.agent.name, tool)
        with self._latch:
            self._lease.worker.adopt(self._lease.agent.name, tool)
            step = self._next(StepKind.TOOL, tool.name, args)
            if step.state is not StepState.DONE or tool.secret:
                calls.settle(self._lease, [step], lambda name: tool)
        assert step.ending
        if step.number not in self._lease.history.superseded:
            self._now = step.ending.at
        return step

    def _failure(self, error: Exception, step: Step) -> Exception:
        self._failures.append((error, step, self._taken))
        return error

    def _delegation(self, agent: Runnable | str) -> Delegation:
        self._latch.check()  # Whatever it is given, a suspended run stays suspended.
        if not isinstance(agent, Runnable | str):
            raise DefinitionError(f"{agent!r} is not an agent. Give an Agent, a @workflow or the name of one.")
        return Delegation(agent)

    def raise_if_suspended(self) -> None:
        """Raise again whatever the engine raised, even if the workflow caught it."""
        if self._latch.caught:
            raise self._latch.caught

    def require_all_replayed(self, instead: str) -> None:
        """Pause the run if the workflow has ended short of a recorded step."""
        if (step := self._lease.history.step(self._following())) and step.recorded:
            self._diverged(step, instead)

    def step_that_raised(self, error: BaseException) -> Step | None:
        """Return the step whose failure ended the workflow, which resuming the run tries again.

        That is a failure that it let out, or named in `raise ... from`. One that it was only handling counts just until
        it writes: by then it may have done the step's work another way.
        """
        history, named = self._lease.history, [error]
        while (cause := named[-1].__cause__) and len(named) < _MAX_CAUSES:
            named.append(cause)
        for failure, step, taken in reversed(self._failures):
            is_handled = failure is error.__context__ and not any(map(_has_acted, history.steps[step.number :]))
            # A reused child has no place in the journal's order, so the steps taken since could not be passed over.
            can_retry = step.number not in history.superseded or taken == self._taken
            if can_retry and (is_handled or any(failure is each for each in named)):
                return step
        return None

    def _following(self) -> int:
        """Return the number of the next step in the workflow's own order, which passes over superseded steps."""
        number = self._taken + 1
        while number in self._lease.history.superseded:
            number += 1
        return number

    def _next(self, kind: StepKind, tool: str = "", args: Any = None) -> Step:
        """Return the workflow's next step: the recorded one if it matches, or else a new one."""
        history = self._lease.history
        site = f"{self._lease.run.version} {call_site()}" if self._failures or self._reusable else ""
        if self._reusable and (done := self._reused(tool, codec.as_stored(args), site)):
            return done
        self._taken = self._following()
        if self._taken + 1 in history.superseded:
            passed = history.steps[self._taken : self._following() - 1]
            self._reusable += filter(_has_acted, passed)
        step = history.step(self._taken)
        is_alike = step and step.kind is kind and step.asked_tool == tool
        if step and is_alike and codec.same(step.asked, args):
            return step
        asked = codec.as_stored(sizes.kept_arguments(args))
        if step is None:
            step = history.add(kind, tool, asked)
            step.site = site
            return step
        if not (is_alike and codec.same(step.asked, asked)):
            self._diverged(step, f"does {_spell(kind, tool, asked)}")
        return step

    def _reused(self, tool: str, asked: Any, site: str) -> Step | None:
        """Return the step that already made this call while the workflow was failing, if there is one.

        A call from another line is another operation. Once the code has changed, lines can no longer tell, and an
        identical call is taken to be the same unless the journal has it as a step of its own.
        """

        def is_alike(step: Step | None) -> bool:
            return step is not None and step.asked_tool == tool and codec.same(step.asked, asked)

        is_recorded = is_alike(self._lease.history.step(self._following()))
        for at, done in enumerate(self._reusable):
            is_of_other_code = not done.site.startswith(self._lease.run.version)
            if is_alike(done) and (done.site == site or (is_of_other_code and not is_recorded)):
                return self._reusable.pop(at)
        return None

    def _diverged(self, step: Step, instead: str) -> NoReturn:
        """Pause the run, because the code no longer does what the journal has."""
        recorded = _spell(step.kind, step.asked_tool, step.asked)
        detail = f"At step {step.number} the journal has {recorded}, but the code now {instead}"
        while True:
            self._lease.require_running()
            with suppress(Stale):
                self._lease.pause(Pause.CODE_CHANGED, f"{detail}. Resume the run once the code fits again.")


def _has_acted(step: Step) -> bool:
    """Check whether the step changed the world, or started a child that may have."""
    return bool(step.child or (step.intent and step.state is StepState.DONE))


def _outcome(step: Step) -> Outcome:
    ended = copy.deepcopy(step.outcome)
    state = ended.get("state") or (State.COMPLETED if step.state is StepState.DONE else State.FAILED).value
    writes = [Write(**each) for each in ended.get("writes", [])]
    return Outcome(
        step.child or None, state, ended.get("result"), ended.get("error"), [*ended.get("flags", [])], writes
    )


def _spell(kind: StepKind, tool: str, asked: Any) -> str:
    """Return a step in words, for the message that says where the code and the journal differ."""
    if kind is not StepKind.TOOL:
        return "a sleep" if kind is StepKind.SLEEP else "a model call"
    return f"{tool}({', '.join(f'{name}={value!r}' for name, value in codec.plain(asked).items())})"
