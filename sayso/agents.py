"""Agents: a model in a loop with tools, or a Python function that calls them."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, overload

from sayso.builtin_tools import Delegation, note_tool, plan_tool
from sayso.exceptions import DefinitionError, InvalidValue
from sayso.options import Breaker, Budget, Retry, check_group, check_name, check_number, check_type, refuse_unknown
from sayso.reach import reach_of
from sayso.schedules import Schedule, check_schedules
from sayso.schemas import Annotation, Schema
from sayso.signatures import parameters
from sayso.tools import Effect, Tool
from sayso.workspaces import Workspace

OUTPUT_TOOL = "final_result"
_DEFAULT_BUDGET = Budget()
_MODEL_RETRY = Retry(attempts=6, delay=0.5)
_MODEL_BREAKER = Breaker(failures=5, cooldown=30)


class Runnable:
    """The base class of the two kinds of agent, `Agent` and `Workflow`."""

    description = ""
    schedules: tuple[Schedule, ...] = ()

    def __init__(
        self, name: str, budget: Budget, owner: str | None, workspace: Workspace | None = None, team: str | None = None
    ) -> None:
        self.name = check_name("an agent", name)
        check_type(f"The budget of {name!r}", budget, Budget, "like Budget(steps=40)")
        self.budget = budget
        self.owner = None if owner in (None, "") else check_group(f"The owner of {name!r}", owner)
        self.team = None if team is None else check_group(f"The team of {name!r}", team)
        if workspace is not None:
            check_type(f"The workspace of {name!r}", workspace, Workspace, 'like Workspace(source="project")')
        self.workspace = workspace

    @property
    def tools(self) -> dict[str, Tool]:
        """The tools that it is known to use, by name."""
        return {}

    @property
    def input_schema(self) -> dict[str, Any]:
        """What a model that delegates to it is asked to give."""
        return {"type": "string"}


class Agent(Runnable):
    """A model that is called again with each tool's result until it gives its answer."""

    def __init__(
        self,
        name: str,
        *,
        model: Any,
        instructions: str | Callable[[dict[str, Any]], Any] = "",
        description: str = "",
        tools: Iterable[Tool | Runnable] = (),
        plan: bool = False,
        scratchpad: bool = False,
        output: Any = None,
        budget: Budget = _DEFAULT_BUDGET,
        owner: str | None = None,
        team: str | None = None,
        schedule: Schedule | Sequence[Schedule] | None = None,
        workspace: Workspace | None = None,
        fallback_model: Any = None,
        settings: Mapping[str, Any] | None = None,
        stream: bool = False,
        max_tokens: int | None = None,
        window: int = 100_000,
        timeout: float = 300,
        retry: Retry = _MODEL_RETRY,
        breaker: Breaker = _MODEL_BREAKER,
        **unknown: Any,
    ) -> None:
        super().__init__(name, budget, owner, workspace, team)
        what = f"Agent {name!r}"
        refuse_unknown(what, unknown, set(inspect.signature(Agent).parameters) - {"unknown"})
        _check_instructions(what, instructions)
        _check_settings(what, {} if settings is None else settings, max_tokens)
        check_type(f"{what}: tools", tools, Iterable, "a list of tools")
        check_type(f"{what}: retry", retry, Retry, "like Retry(attempts=6)")
        check_type(f"{what}: breaker", breaker, Breaker, "like Breaker(failures=5, cooldown=30)")
        check_number(f"{what}: window", window, whole=True)
        check_number(f"{what}: timeout", timeout)
        check_type(f"{what}: description", description, str, "text")
        check_type(f"{what}: plan", plan, bool, "True or False")
        check_type(f"{what}: scratchpad", scratchpad, bool, "True or False")
        check_type(f"{what}: stream", stream, bool, "True or False")
        self.description = description
        self.schedules = check_schedules(what, schedule, _prompt_problems)
        self.window = window
        self.model = model
        self.fallback_model = fallback_model
        self.instructions = instructions if isinstance(instructions, str) else ""
        self.instructions_function = None if isinstance(instructions, str) else instructions
        self.settings = dict(settings or {})
        self.stream = stream
        self.max_tokens = max_tokens
        self.timeout = timeout
        self.retry = retry
        self.breaker = breaker
        offered = [Delegation(each) if isinstance(each, Runnable) else each for each in tools]
        if plan:
            offered.append(plan_tool())
        if scratchpad:
            offered.append(note_tool())
        self._tools = by_name(what, offered)
        if workspace is None:
            _refuse_workspace_tools(what, self._tools.values())
        for each in self._tools.values():
            if each.agent not in (None, name):
                raise DefinitionError(
                    f"{what}: only {each.agent!r} may call {each.name}. List that agent in its place."
                )
        try:
            self.output = None if output in (None, str) else Annotation(output)
        except TypeError as error:
            raise DefinitionError(f"{what}: its output type has no JSON schema ({error}).") from None
        if self.output and OUTPUT_TOOL in self._tools:
            raise DefinitionError(f"{what}: the name {OUTPUT_TOOL!r} is taken by its output. Rename that tool.")

    @property
    def tools(self) -> dict[str, Tool]:
        return self._tools

    def with_tool(self, tool: Tool) -> "Agent":
        """Return a copy that also has this tool, after its own."""
        agent = copy.copy(self)
        agent._tools = {**self._tools, tool.name: self._tools.get(tool.name, tool)}
        return agent


def _refuse_workspace_tools(what: str, tools: Iterable[Tool]) -> None:
    for each in tools:
        if each.effect is Effect.WORKSPACE:
            raise DefinitionError(f'{what} needs workspace=Workspace(), since {each.name} has effect="workspace".')
        _refuse_workspace_tools(what, [each.fallback] if each.fallback else [])


def _prompt_problems(input: Any) -> dict[str, str]:
    is_empty = input is None or not str(input).strip()
    return {"": "is empty, so the model would have nothing to answer"} if is_empty else {}


def _check_instructions(what: str, instructions: object) -> None:
    if not callable(instructions):
        return check_type(f"{what}: instructions", instructions, str, "text, or a function of the run's context")
    try:
        inspect.signature(instructions).bind({})
    except TypeError:
        raise DefinitionError(f"{what}: its instructions function must take one argument, the context.") from None
    return None


def _check_settings(what: str, settings: Mapping[str, Any], max_tokens: int | None) -> None:
    """Check an agent's model settings.

    The settings' names are checked when a worker connects to the model, since only pydantic-ai knows them.
    """
    check_type(f"{what}: settings", settings, Mapping, 'like {"temperature": 0}')
    for name in settings:
        check_type(f"{what}: the name of a setting", name, str, "text")
    limits = [limit for limit in (max_tokens, settings.get("max_tokens")) if limit is not None]
    for limit in limits:
        check_number(f"{what}: max_tokens", limit, whole=True)
    if len(set(limits)) > 1:
        raise DefinitionError(f"{what} has one max_tokens of its own and another in its settings. Remove one.")


class Workflow(Runnable):
    """A function `(ctx, input)` whose calls through `ctx` are durable steps."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        budget: Budget,
        owner: str | None,
        schedule: Schedule | Sequence[Schedule] | None = None,
        workspace: Workspace | None = None,
        team: str | None = None,
    ) -> None:
        super().__init__(name, budget, owner, workspace, team)
        what = f"Workflow {name!r}"
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise DefinitionError(f"{what} must be a plain function. Its tools may be async; ctx.call waits for them.")
        taken = parameters(function)
        if not taken or any(extra.default is extra.empty for extra in taken[2:]):
            raise DefinitionError(f"{what} must take (ctx, input), or (ctx) alone.")
        self.function = function
        self.description = inspect.getdoc(function) or ""
        self.takes_input = len(taken) > 1
        try:
            annotated = self.takes_input and taken[1].annotation is not inspect.Parameter.empty
            self.input = Annotation(taken[1].annotation) if annotated else None
        except TypeError as error:
            raise DefinitionError(f"{what}: the type of its input has no JSON schema ({error}).") from None
        self.schedules = check_schedules(what, schedule, self._input_problems)

    def _input_problems(self, input: Any) -> dict[str, str]:
        if self.input is None:
            return {} if self.takes_input or input is None else {"": "is given, but the workflow takes none"}
        try:
            if not (problems := Schema(self.input.schema).problems(input)):
                self.input.validate(copy.deepcopy(input))
        except InvalidValue as error:
            return error.problems
        return problems

    @property
    def input_schema(self) -> dict[str, Any]:
        return self.input.schema if self.input else {}

    @property
    def tools(self) -> dict[str, Tool]:
        found = [each for each in reach_of(self.function).tools if each.agent in (None, self.name)]
        return by_name(f"Workflow {self.name!r}", found)


@overload
def workflow(function: Callable[..., Any], /) -> Workflow: ...
@overload
def workflow(
    *,
    name: str | None = None,
    budget: Budget = ...,
    owner: str | None = None,
    team: str | None = None,
    schedule: Schedule | Sequence[Schedule] | None = None,
    workspace: Workspace | None = None,
) -> Callable[[Callable[..., Any]], Workflow]: ...
def workflow(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    budget: Budget = _DEFAULT_BUDGET,
    owner: str | None = None,
    team: str | None = None,
    schedule: Schedule | Sequence[Schedule] | None = None,
    workspace: Workspace | None = None,
    **unknown: Any,
) -> Workflow | Callable[[Callable[..., Any]], Workflow]:
    """Make an agent of a function. The function's name is the agent's."""
    refuse_unknown("@workflow", unknown, ["name", "budget", "owner", "team", "schedule", "workspace"])

    def decorate(function: Callable[..., Any]) -> Workflow:
        return Workflow(function, name or getattr(function, "__name__", ""), budget, owner, schedule, workspace, team)

    return decorate if function is None else decorate(function)


def by_name(owner: str, tools: Iterable[object]) -> dict[str, Tool]:
    """Return the tools by name. Policies know a tool by its name alone, so two that share one are refused."""
    found: dict[str, Tool] = {}
    for each in tools:
        if not isinstance(each, Tool):
            shown = getattr(each, "__name__", None) or getattr(each, "name", each)
            raise DefinitionError(f"{owner}: {shown!r} is not a tool. Put @tool above a function to make one.")
        if (first := found.setdefault(each.name, each)) is not each:
            raise DefinitionError(
                f"{owner} has two tools named {each.name!r}, at {first.place} and at {each.place}. Rename one."
            )
    return found
