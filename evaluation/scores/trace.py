"""What an agent did, in the form that scores read: its calls, its answers, and what it had to go by."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from runs.history import History
from runs.journal import Record, Type
from runs.models import AgentVersion, Run
from runs.states import StepKind, StepState
from runs.steps import Step
from sayso import codec
from sayso.questions import NAME as QUESTION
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
    """Who or what refused it: person, repeat, policy, expired or unstable."""
    invalid: bool
    edited: bool
    duplicate: bool
    proposed_at: datetime
    used_at: datetime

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
        return spell(self.tool, self.args)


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
    secrets: list[dict[str, Any]] = field(default_factory=list)

    @property
    def output(self) -> Any:
        return self.answers[-1][0] if self.answers and self.state == "completed" else None

    @property
    def writes(self) -> list[Call]:
        return [call for call in self.calls if call.is_write]

    def add_turn(self, run: Run, history: History, instructions: str) -> None:
        stop = history.stop.data if history.stop else {}
        self.state, self.error = run.state, stop.get("error") or stop.get("detail") or ""
        self.tokens += run.input_tokens + run.output_tokens
        self.cost = None if self.cost is None or run.cost is None else self.cost + run.cost
        if history.stop and history.stop.type is Type.COMPLETED:
            self.answers.append((codec.plain(stop["output"]), history.stop.at))
        self.add_work(run, history, instructions)

    def add_work(self, run: Run, history: History, instructions: str) -> None:
        self.flags |= set(run.flag_list)
        self.secrets.append(history.secrets)
        self.steps += sum(step.recorded for step in history.steps)
        self.corrections += sum("correction" in step.outcome for step in history.steps)
        self.sources += [Source("its instructions", instructions, history.created.at), *sources_in(history)]
        self.calls += calls_in(run, history)
        self.calls.sort(key=lambda call: call.proposed_at)


def read_trace(turns: Iterable[Run], history_of: Callable[[Run], History] = History.of) -> Trace:
    trace, texts = Trace(), Instructions()
    for run in turns:
        trace.add_turn(run, history_of(run), texts[run.agent, run.version])
    return trace


class Instructions(dict[tuple[str, str], str]):
    """By agent and version: the prompt, or a workflow's source."""

    def __missing__(self, key: tuple[str, str]) -> str:
        found = AgentVersion.objects.filter(agent=key[0], version=key[1]).values_list("text", flat=True).first()
        return self.setdefault(key, found or "")


def calls_in(run: Run, history: History) -> Iterator[Call]:
    at = history.created.at
    for step in history.steps:
        if step.kind is StepKind.TOOL and step.recorded:
            turn = history.steps[step.turn - 1].ending if step.turn != step.number else None
            yield _call(run, step, turn.at if turn else at)
        at = step.ending.at if step.ending else at


def sources_in(history: History) -> Iterator[Source]:
    yield Source("the request", [history.input, history.context], history.created.at)
    for note in (note for notes in history.notes.values() for note in notes):
        yield Source("an operator's note", note.data["note"], note.at)
    for step in history.steps:
        for edit in step.edits:
            yield Source("an edit", [edit.data["edit"], edit.data["reason"]], edit.at)
        if step.kind is StepKind.TOOL and step.ending and not step.outcome.get("invalid"):
            yield _told(step, step.ending)


def spell(tool: str, args: Any) -> str:
    named = args.items() if isinstance(args, dict) else [("arguments", args)]
    return f"{tool}({', '.join(f'{name}={codec.as_text([value])[1:-1]}' for name, value in named)})"


def _call(run: Run, step: Step, proposed_at: datetime) -> Call:
    outcome, fell_back = step.outcome, step.tool != step.asked_tool
    proposed = step.asked if fell_back else step.asks[0].data["args"] if step.asks else step.args
    last: Sequence[Record | None] = (step.intent, step.ending)
    return Call(
        agent=run.agent,
        run_id=run.id,
        step=step.number,
        tool=step.asked_tool,
        args=codec.plain(proposed),
        given=codec.plain(step.asked),
        final_args=codec.plain((step.edit.data["edit"] if step.edit else step.asked) if fell_back else step.args),
        is_write=step.effect in (Effect.WRITE, Effect.IDEMPOTENT),
        state=step.state.value,
        result=codec.plain(outcome.get("result")),
        error=outcome.get("error") or outcome.get("reason") or "",
        refusal=outcome.get("cause", "") if step.state is StepState.REJECTED else "",
        invalid=bool(outcome.get("invalid")),
        edited=step.edit is not None,
        duplicate=outcome.get("source") == "duplicate",
        proposed_at=proposed_at,
        used_at=next((record.at for record in last if record), proposed_at),
    )


def _told(step: Step, ending: Record) -> Source:
    data = ending.data
    value = [data.get(key) for key in ("result", "error", "reason")]
    untrusted = bool(data.get("untrusted") or data.get("untrusted_error"))
    true_at = _as_of(data.get("result")) or ending.at if "max_age" in data else None
    name = f"{step.tool} (step {step.number})"
    return Source(name, value, ending.at, true_at, data.get("max_age"), untrusted, is_result="result" in data)


def _as_of(result: Any) -> datetime | None:
    with suppress(ValueError):
        if isinstance(result, dict) and "as_of" in result:
            moment = datetime.fromisoformat(str(result["as_of"]))
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
