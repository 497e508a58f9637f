"""Reads from its journals what an agent did, in the form that scores use."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from runs.history import History
from runs.journal import Record, Type, events
from runs.models import AgentVersion, Run
from runs.states import State, StepKind, StepState
from runs.steps import Step
from sayso import codec
from sayso.builtin_tools import ASK_PERSON as QUESTION
from sayso.tools import Effect


@dataclass(frozen=True)
class Source:
    """Something that the agent was given or told."""

    name: str
    value: Any
    known_at: datetime
    true_at: datetime | None = None
    """For a read with a `max_age`: when it was read, or the `as_of` in its result."""
    max_age: float | None = None
    untrusted: bool = False
    is_result: bool = False

    def is_stale(self, at: datetime) -> bool:
        return bool(self.max_age and self.true_at and (at - self.true_at).total_seconds() > self.max_age)


@dataclass(frozen=True, eq=False)
class Call:
    """One call that the agent proposed, and what became of it."""

    agent: str
    run_id: str
    step: int
    tool: str
    args: Any
    """As the agent proposed them, with the tool's defaults filled in."""
    given: Any
    """The same without those defaults."""
    final_args: Any
    """After any edit."""
    is_write: bool
    state: str
    result: Any
    error: str
    refusal: str
    """Who or what refused it: person, revise, stop, repeat, policy, expired or unstable."""
    delayed: int
    """The seconds of the delay that a policy gave it."""
    invalid: bool
    edited: bool
    duplicate: bool
    child: str
    """The run that it delegated to."""
    proposed_at: datetime
    used_at: datetime
    changed_files: bool = False
    """Whether it left the workspace other than it found it."""

    @property
    def ran(self) -> bool:
        return self.state == StepState.DONE

    @property
    def is_question(self) -> bool:
        return self.tool == QUESTION

    @property
    def changes(self) -> dict[str, Any]:
        """The arguments that a person edited, with their new values."""
        return {key: item for key, item in self.final_args.items() if self.args.get(key) != item} if self.edited else {}

    def __str__(self) -> str:
        return format_call(self.tool, self.args)


@dataclass
class Trace:
    """The turns of one conversation, with the calls of their children among their own."""

    state: str = ""
    error: str = ""
    flags: set[str] = field(default_factory=set)
    answers: list[tuple[Any, datetime]] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    steps: int = 0
    corrections: int = 0
    """Replies that the model had to give again, because its output was not valid."""
    tokens: int = 0
    cost: float | None = 0
    secrets: list[events.Masked] = field(default_factory=list)
    recall: Callable[[set[str]], dict[str, list[Source]]] | None = None
    """Finds the further sources of some figures. It is asked only for those that `sources` leave in doubt."""

    @property
    def output(self) -> Any:
        return self.answers[-1][0] if self.answers and self.state == "completed" else None

    @property
    def writes(self) -> list[Call]:
        return [call for call in self.calls if call.is_write]


def format_call(tool: str, args: Any) -> str:
    """Write a call as `tool(name=value)`."""
    named = args.items() if isinstance(args, dict) else [("arguments", args)]
    return f"{tool}({', '.join(f'{name}={codec.as_text([value])[1:-1]}' for name, value in named)})"


class TraceReader:
    """Builds traces from journals."""

    def __init__(self, history_of: Callable[[Run], History] = History.of, *, with_children: bool = True) -> None:
        self.history_of, self._with_children = history_of, with_children
        self._instructions: dict[tuple[str, str], str] = {}

    def trace(self, turns: Iterable[Run], earlier: Iterable[Run] = ()) -> Trace:
        """Return the trace of these turns. The `earlier` turns count as sources only."""
        trace = Trace(sources=[source for run in earlier for source in sources_of(self.history_of(run))])
        for run in turns:
            history = self.history_of(run)
            stop = history.stop.data if history.stop else {}
            trace.state, trace.error = run.state, stop.get("error") or stop.get("detail") or ""
            trace.tokens += run.input_tokens + run.output_tokens
            trace.cost = None if trace.cost is None or run.cost is None else trace.cost + run.cost
            if history.stop and history.stop.type is Type.COMPLETED:
                trace.answers.append((codec.plain(stop.get("output")), history.stop.at))
            trace.sources.append(_request(history))
            self._add_work(trace, run, history)
        trace.calls.sort(key=lambda call: call.proposed_at)
        return trace

    def _add_work(self, trace: Trace, run: Run, history: History) -> None:
        trace.flags |= set(run.flag_list)
        trace.secrets.append(history.secrets)
        trace.steps += sum(step.recorded for step in history.steps)
        trace.corrections += sum("correction" in step.outcome for step in history.steps)
        made = [step for step in history.steps if step.recorded and not history.is_replaced(step)]
        trace.calls += [_call(run, history, step) for step in made if step.kind is StepKind.TOOL]
        text = history.fork.get("instructions") or self._instructions_of(run)
        trace.sources += [Source("its instructions", text, _began(history)), *_said(history)]
        ids = [step.child for step in history.steps if step.child and self._with_children]
        children = Run.objects.in_bulk(ids)
        for step in history.steps:
            if child := children.get(step.child):
                self._add_child(trace, child, step)
            else:
                trace.sources += _told(step)

    def _add_child(self, trace: Trace, child: Run, step: Step) -> None:
        """Add a child's work to the trace.

        What code hands over is a source. What a model does is not, or it could vouch for its own inventions.
        """
        history = self.history_of(child)
        if step.proposed_in == step.number:  # No model asked for this step.
            trace.sources.append(_request(history))
        if not any(each.kind is StepKind.MODEL for each in history.steps):
            trace.sources += _told(step)
        if child.state == State.PAUSED and history.stop and not trace.error:
            trace.error = f"Its child {child.agent} is paused. {history.stop.data.get('detail', '')}".strip()
        self._add_work(trace, child, history)

    def _instructions_of(self, run: Run) -> str:
        """Return the prompt, or a workflow's source."""
        if (key := (run.agent, run.version)) not in self._instructions:
            versions = AgentVersion.objects.filter(agent=run.agent, version=run.version)
            self._instructions[key] = "".join(versions.values_list("text", flat=True))
        return self._instructions[key]


def sources_of(history: History) -> list[Source]:
    """Return all that the agent was given and told in a turn."""
    return [_request(history), *_said(history), *(source for step in history.steps for source in _told(step))]


def _began(history: History) -> datetime:
    began: datetime = history.fork.get("began", history.created.at)
    return began


def _request(history: History) -> Source:
    return Source("the request", [history.input, history.context, history.created.data.get("earlier")], _began(history))


def _said(history: History) -> Iterator[Source]:
    for note in (note for notes in history.notes.values() for note in notes):
        yield Source("an operator's note", note.data["note"], note.at)
    for said in history.said:
        heard = [message["content"] for message in said.data["messages"] if message["role"] != "assistant"]
        yield Source("the conversation", heard, said.at)


def _told(step: Step) -> Iterator[Source]:
    for edit in step.edits:
        yield Source("an edit", [edit.data["edit"], edit.data["reason"]], edit.at)
    if step.kind is StepKind.TOOL and step.ending and not (data := step.outcome).get("invalid"):
        value = [data.get(key) for key in ("result", "error", "reason", "writes")]
        untrusted = bool(data.get("untrusted") or data.get("untrusted_error"))
        true_at = (_as_of(data.get("result")) or step.ending.at) if "max_age" in data else None
        name = f"{step.tool} (step {step.number})"
        yield Source(name, value, step.ending.at, true_at, data.get("max_age"), untrusted, is_result="result" in data)


def _as_of(result: Any) -> datetime | None:
    with suppress(ValueError):
        if isinstance(result, dict) and "as_of" in result:
            moment = datetime.fromisoformat(str(result["as_of"]))
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _refusal(step: Step) -> str:
    outcome = step.outcome
    if step.state is not StepState.REJECTED:
        return ""
    return "revise" if "revise" in outcome else "stop" if "stopped" in outcome else outcome["cause"]


def _call(run: Run, history: History, step: Step) -> Call:
    outcome = step.outcome
    if step.tool == step.asked_tool:
        proposed, final = step.asks[0].data["args"] if step.asks else step.args, step.args
    else:  # It fell back, and the step's own arguments have the other tool's defaults.
        proposed, final = step.asked, step.edit.data["edit"] if step.edit else step.asked
    asked: Record | None = history.steps[step.proposed_in - 1].ending if step.proposed_in != step.number else step.first
    proposed_at = (asked or history.created).at
    return Call(
        agent=run.agent,
        run_id=run.id,
        step=step.number,
        tool=step.asked_tool,
        args=codec.plain(proposed),
        given=codec.plain(step.asked),
        final_args=codec.plain(final),
        is_write=step.effect in (Effect.WRITE, Effect.IDEMPOTENT),
        state=step.state.value,
        result=codec.plain(outcome.get("result")),
        error=outcome.get("error") or outcome.get("reason") or "",
        refusal=_refusal(step),
        delayed=step.delayed_seconds,
        invalid=bool(outcome.get("invalid")),
        edited=step.edit is not None,
        duplicate=outcome.get("source") == "duplicate",
        child=step.child,
        proposed_at=proposed_at,
        used_at=next((record.at for record in (step.intent, step.ending) if record), proposed_at),
        changed_files="workspace" in outcome,
    )
