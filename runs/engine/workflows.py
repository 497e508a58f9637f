"""Runs a workflow function. To resume its run is to replay it: recorded steps answer from the journal."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, TypeVar, cast
from uuid import UUID

from runs.engine import batches, calls, children, undoing
from runs.engine.lease import Lease
from runs.engine.replay import Replay, has_acted
from runs.engine.suspension import Latch
from runs.engine.user_code import describe
from runs.states import State, StepKind, StepState
from runs.steps import Step
from sayso import ChildFailed, Outcome, Rejected, TimedOut, Tool, ToolError, Unverified, Write, codec, sizes
from sayso.agents import Runnable, Workflow
from sayso.builtin_tools import Delegation, Question, SignalWait, note_tool, plan_tool, signal_key, sleep_tool
from sayso.context import inside_users_code, inside_workflow
from sayso.exceptions import DefinitionError, InvalidValue
from sayso.files import File, FileReference, StoredFile, replaced
from sayso.options import check_number
from sayso.tools import BuiltIn

MAX_PATCH_NAME = 100
_MAX_CAUSES = 20
_BUILT_INS_KEPT = 64
_BuiltIn = TypeVar("_BuiltIn", bound=BuiltIn)


class WorkflowFailed(Exception):
    """The workflow let an exception out. `step` is the step whose failure that was, if any."""

    def __init__(self, error: BaseException, step: Step | None) -> None:
        self.error, self.step = error, step


def run_workflow(lease: Lease, workflow: Workflow) -> Any:
    """Run a workflow from its top and return its output. Raises `WorkflowFailed`, or `Suspended` if it must wait."""
    latch = Latch(tend=lease.confirm)
    ctx = ReplayContext(lease, latch)
    given = ctx.opened(lease.history.input)
    entered = inside_workflow.set(True)
    try:
        arguments = [workflow.input.validate(given) if workflow.input else given] if workflow.takes_input else []
        output = latch.run(workflow.function, ctx, *arguments)
    except BaseException as error:  # Even sys.exit() in a workflow is only that run's failure.
        ctx.raise_if_suspended()
        ctx.replay.require_all_replayed(f"raises {describe(error)}", is_failing=True)
        raise WorkflowFailed(error, ctx.step_that_raised(error)) from None
    finally:
        inside_workflow.reset(entered)
    ctx.raise_if_suspended()
    ctx.replay.require_all_replayed("returns")
    if excess := sizes.result_excess(output):
        why = f"The workflow's output {excess}. Return a reference to the data."
        raise WorkflowFailed(ValueError(why), None)
    return output


class ReplayContext:
    """The `sayso.Context` that a workflow is given."""

    def __init__(self, lease: Lease, latch: Latch) -> None:
        self._lease = lease
        self.replay = Replay(lease)
        self._now: datetime = lease.history.fork.get("began", lease.history.started.at)
        self._latch = latch
        self._checked: dict[str, Tool] = {}
        """The tools that it has called, whose names are known to be their own."""
        self._made: dict[tuple[object, str], tuple[object, BuiltIn]] = {}
        self._failures: list[tuple[Exception, Step, int]] = []
        """Each with its step, and with how far the workflow had come by then."""

    @property
    def context(self) -> dict[str, Any]:
        return copy.deepcopy(self._lease.history.context)

    @property
    def files(self) -> list[File]:
        return list(self.opened(self._lease.history.files))

    def opened(self, value: Any) -> Any:
        """Return a copy of a stored value for the workflow, with a `File` for each reference to one."""
        if codec.is_flat(value):
            return value.copy()

        def load(reference: FileReference, _: str) -> bytes:
            with self._latch if inside_users_code.get() else nullcontext():  # An outage is not the workflow's failure.
                return reference.file.data

        return replaced(
            value, lambda part: StoredFile(part, partial(load, part)) if isinstance(part, FileReference) else None
        )

    def now(self) -> datetime:
        with self._latch:
            return self._now

    def call(self, tool: Tool, /, **args: Any) -> Any:
        if not isinstance(tool, Tool) and not self._latch.caught:
            raise DefinitionError(f"ctx.call takes a tool, and {tool!r} is not one. Put @tool above its function.")
        step = self._call(tool, args)
        if step.state is not StepState.DONE or "unverified" in (outcome := step.outcome):
            raise self._result(step, tool)
        return _typed(tool, self.opened(outcome.get("result")))

    def call_all(self, tool: Tool, items: Iterable[Mapping[str, Any]], /) -> list[Any]:
        self._latch.check()
        if not isinstance(tool, Tool) or isinstance(tool, BuiltIn):
            raise DefinitionError(f"ctx.call_all takes a tool of your own, not {tool!r}. For agents, use ctx.map.")
        self._lease.worker.check_name(self._lease.agent.name, tool)
        arguments = _batch_arguments(items, self.replay.upcoming_batch())
        with self._latch:
            self._lease.confirm()
            self._lease.worker.adopt(self._lease.agent.name, tool)
            for each in arguments if tool.secret else ():
                self._lease.hide(tool, each)
            steps = self.replay.next_batch(tool.name, arguments)
            fresh = [step for step in steps if step.number not in self._lease.history.superseded]
            batches.settle_batch(self._lease, fresh, tool)
        self._now = max((step.ending.at for step in fresh if step.ending), default=self._now)
        return [self._result(step, tool) for step in steps]

    def delegate(self, agent: Runnable | str, input: Any) -> Any:
        step = self._call(self._delegation(agent), {"input": input})
        if (outcome := _outcome(step, self.opened(step.outcome))).state != State.COMPLETED:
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
            self._lease.confirm()
            steps = [self.replay.next(StepKind.TOOL, to.name, {"input": each}) for each in inputs]
            fresh = [step for step in steps if step.number not in self._lease.history.superseded]
            children.settle_map(self._lease, fresh, to, min(concurrency, children.MAX_CHILDREN))
        self._now = max((step.ending.at for step in fresh if step.ending), default=self._now)
        return [_outcome(step, self.opened(step.outcome)) for step in steps]

    def undo(self, steps: Sequence[int | str] | None = None) -> dict[str, list[dict[str, str]]]:
        self._latch.check()
        if not (steps is None or (isinstance(steps, list | tuple) and all(type(each) in (int, str) for each in steps))):
            raise DefinitionError("ctx.undo takes a list of step numbers, or nothing to undo all the writes.")
        step = self._call(undoing.BackOut(), {"steps": steps and list(steps)})
        if (outcome := _outcome(step, self.opened(step.outcome))).state != State.COMPLETED:
            raise self._failure(ChildFailed(outcome), step)
        report: dict[str, list[dict[str, str]]] = outcome.output
        return report

    def plan(self, steps: Sequence[str | tuple[str, str]]) -> None:
        pairs = [
            (each, "todo") if isinstance(each, str) else each for each in ([steps] if isinstance(steps, str) else steps)
        ]
        self.call(self._built_in(plan_tool), steps=[{"text": text, "status": status} for text, status in pairs])

    def note(self, name: str, value: Any) -> None:
        self.call(self._built_in(note_tool), name=name, text=codec.as_text(codec.as_stored(value)))

    def ask(
        self,
        question: str,
        choices: Sequence[str] | None = None,
        to: str | Sequence[str] | None = None,
        timeout: float | None = None,
        *,
        answer: Any = str,
    ) -> Any:
        self._latch.check()
        if choices and answer is not str:
            raise DefinitionError("ctx.ask takes `choices` or `answer`, not both. For typed choices, give an Enum.")
        offered = {"choices": list(choices) if isinstance(choices, tuple) else choices} if choices else {}
        tool = self._built_in(Question, to, timeout, answer)
        step = self._call(tool, {"question": question, **offered})
        if step.state is not StepState.DONE:
            raise self._result(step, tool)
        try:
            return tool.read(step.outcome["result"])
        except InvalidValue as invalid:
            with self._latch:
                self.replay.refuse(step, f"wants an answer of a type that the recorded one does not fit ({invalid})")

    def sleep(self, seconds: float) -> None:
        if not self._latch.caught:
            check_number("The length of ctx.sleep", seconds, zero=True)
        with self._latch:
            self._lease.confirm()
            step = self.replay.next(StepKind.SLEEP)
            if not step.recorded:
                step.args = {"seconds": seconds}
            calls.settle(self._lease, [step], lambda name: sleep_tool())
        assert step.ending
        self._now = step.ending.at

    def patched(self, name: str) -> bool:
        self._latch.check()
        if not (isinstance(name, str) and 0 < len(name.strip()) <= len(name) <= MAX_PATCH_NAME):
            raise DefinitionError(f"ctx.patched takes a name for the change: text of 1 to {MAX_PATCH_NAME} characters.")
        return self.replay.patched(name)

    def wait_for(
        self, key: str | int | UUID, timeout: float, senders: str | Sequence[str] | None = None, since: float = 0
    ) -> Any:
        self._latch.check()
        try:
            key = signal_key(key)
        except InvalidValue as invalid:
            raise DefinitionError(f"The key of ctx.wait_for {invalid.problems['key']}.") from None
        return self.call(self._built_in(SignalWait, timeout, senders, since), key=key)

    def _call(self, tool: Tool, args: dict[str, Any]) -> Step:
        self._latch.check()
        if self._checked.get(tool.name) is not tool:
            self._lease.worker.check_name(self._lease.agent.name, tool)
        elif (done := self.replay.next_if_done(tool.name, args)) and done.ending:
            self._lease.hide(tool, done.asked)
            self._now = done.ending.at
            return done
        with self._latch:
            self._lease.worker.adopt(self._lease.agent.name, tool)
            self._checked[tool.name] = tool
            if tool.secret:  # First, because a pause would quote a call that is not the recorded one.
                self._lease.hide(tool, codec.as_stored(sizes.kept_arguments(args)))
            step = self.replay.next(StepKind.TOOL, tool.name, args)
            if step.state is not StepState.DONE:
                self._settle(step, tool)
        assert step.ending
        if step.number not in self._lease.history.superseded:
            self._now = step.ending.at
        return step

    def _settle(self, step: Step, tool: Tool) -> None:
        """Take a single call to its end. Only around a call of the user's tool may a result be left unconfirmed."""
        lease = self._lease
        if isinstance(tool, BuiltIn):
            lease.confirm()
        lease.may_run_ahead = not isinstance(tool, BuiltIn)
        try:
            calls.settle(lease, [step], lambda name: tool)
        finally:
            lease.may_run_ahead = False

    def _result(self, step: Step, tool: Tool) -> Any:
        result = _result(step, tool, self.opened(step.outcome.get("result")))
        return self._failure(result, step) if step.state is StepState.FAILED else result

    def _failure(self, error: Exception, step: Step) -> Exception:
        self.replay.has_failed = True
        self._failures.append((error, step, self.replay.taken))
        return error

    def _delegation(self, agent: Runnable | str) -> Delegation:
        self._latch.check()  # Whatever it is given, a suspended run stays suspended.
        if not isinstance(agent, Runnable | str):
            raise DefinitionError(f"{agent!r} is not an agent. Give an Agent, a @workflow or the name of one.")
        return self._built_in(Delegation, agent)

    def _built_in(self, make: Callable[..., _BuiltIn], *options: Any) -> _BuiltIn:
        """Return `make(*options)`, or the tool that this gave lately. Making one costs as much as 50 replayed calls."""
        key = make, repr(options)  # 1 equals True, and a list may have been changed since.
        if key not in self._made or self._made[key][0] != options:
            if len(self._made) == _BUILT_INS_KEPT:
                self._made.clear()
            self._made[key] = options, make(*options)
        return cast(_BuiltIn, self._made[key][1])

    def raise_if_suspended(self) -> None:
        """Raise again whatever the engine raised, even if the workflow caught it."""
        if self._latch.caught:
            raise self._latch.caught

    def step_that_raised(self, error: BaseException) -> Step | None:
        """Return the step whose failure ended the workflow, which resuming the run tries again.

        That is a failure that it let out, or named in `raise ... from`. One that it was only handling counts just until
        it writes: by then it may have done the step's work another way.
        """
        history, named = self._lease.history, [error]
        while (cause := named[-1].__cause__) and len(named) < _MAX_CAUSES:
            named.append(cause)
        for failure, step, taken in reversed(self._failures):
            is_handled = failure is error.__context__ and not any(map(has_acted, history.steps_after(step)))
            # A reused child has no place in the journal's order, so the steps taken since could not be passed over.
            can_retry = step.number not in history.superseded or taken == self.replay.taken
            if can_retry and (is_handled or any(failure is each for each in named)):
                return step
        return None


def _result(step: Step, tool: Tool, result: Any) -> Any:
    """Return a settled call's result, or the exception that says why it has none. `result` is the workflow's copy."""
    assert step.ending
    outcome = step.outcome
    if step.state is StepState.REJECTED:
        return Rejected(outcome["reason"], step.ending.actor or None, revise=outcome.get("revise", False))
    if step.state is StepState.FAILED:
        return (TimedOut if "timed_out" in outcome else ToolError)(outcome["error"])
    if "unverified" in outcome:
        return Unverified(f"{step.tool} ran. {outcome['unverified']}", result)
    return _typed(tool, result)


def _typed(tool: Tool, result: Any) -> Any:
    """Return a result as the tool's own type, such as a dataclass, where today's still fits."""
    try:
        return tool.returns.validate(result) if tool.returns else result
    except InvalidValue:
        return result


def _batch_arguments(items: Any, recorded: Sequence[Step]) -> list[dict[str, Any]]:
    """Return the items of `ctx.call_all` as stored. Raises `DefinitionError` unless all of them can be proposed.

    An item that is the same as the recorded one in its place has been checked before, and that one stands for it.
    """
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise DefinitionError("ctx.call_all takes a list of dicts of arguments. For a single call, use ctx.call.")
    found, has_new = [], False
    for number, item in enumerate(items, 1):
        if number <= len(recorded) and type(item) is dict and codec.same(known := recorded[number - 1].asked, item):
            found.append(known)
            continue
        has_new = True
        if number > batches.MAX_CALLS:
            raise DefinitionError(f"ctx.call_all takes at most {batches.MAX_CALLS:,} calls. Split them into batches.")
        if not (isinstance(item, Mapping) and all(isinstance(name, str) for name in item)):
            kind = type(item).__name__
            raise DefinitionError(f"Item {number} of ctx.call_all ({kind}) must be a dict of arguments by their names.")
        found.append(codec.as_stored(sizes.kept_arguments(dict(item))))  # A generator may go on to change it.
    if has_new and sizes.exceeds(found, batches.MAX_BYTES):
        most = batches.MAX_BYTES >> 20
        raise DefinitionError(f"The arguments of one ctx.call_all may be at most {most} MB. Split them into batches.")
    return found


def _outcome(step: Step, ended: dict[str, Any]) -> Outcome:
    state = ended.get("state") or (State.COMPLETED if step.state is StepState.DONE else State.FAILED).value
    writes = [Write(**each) for each in ended.get("writes", [])]
    return Outcome(
        step.child or None, state, ended.get("result"), ended.get("error"), [*ended.get("flags", [])], writes
    )
