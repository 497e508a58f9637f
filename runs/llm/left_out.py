"""What is kept of the messages that a model is no longer shown: the facts for its notice, and where the rest begin."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from runs.history import History
from runs.llm import transcript
from runs.llm.transcript import Result, ToolResults, UserMessage
from runs.states import StepState
from runs.steps import Step
from sayso import codec
from sayso.builtin_tools import PLAN

_WRITES_LISTED = 20
_LISTED_CHARACTERS = 500


@dataclass
class Facts:
    """What the notice keeps of the messages that it replaces."""

    writes: int = 0
    latest_writes: list[Mapping[str, Any]] = field(default_factory=list)
    plan: list[dict[str, str]] = field(default_factory=list)
    scratchpad: dict[str, Any] = field(default_factory=dict)
    operators_notes: list[str] = field(default_factory=list)

    def add_call(self, call: Step) -> None:
        own = [{"tool": call.tool, "args": call.args}] if call.intent and call.state is StepState.DONE else []
        if writes := call.outcome.get("writes", own):
            self.writes += len(writes)
            self.latest_writes = [*self.latest_writes, *writes][-_WRITES_LISTED:]
        if call.outcome.get("source") == "memory" and call.tool == PLAN:
            self.plan = call.args["steps"]
        elif call.outcome.get("source") == "memory":
            self.scratchpad = {**self.scratchpad, call.args["name"]: call.args["text"]}

    def notice(self, count: int, writes_done: str = "writes_done") -> UserMessage:
        kept = {
            writes_done: self.writes,
            "latest_writes": [*map(_listed, self.latest_writes)],
            "your_plan": self.plan,
            "your_notes": self.scratchpad,
            "operators_notes": self.operators_notes,
        }
        facts = codec.as_text({name: value for name, value in kept.items() if value})
        return UserMessage(
            f"Sayso has left out {count:,} earlier messages to save room. Do not repeat what they did. Kept: {facts}"
        )


def _listed(write: Mapping[str, object]) -> dict[str, object]:
    """Return a write as the notice lists it: short, so as not to bring back what was left out to save room."""
    text = codec.as_text(write["args"])
    args = write["args"] if len(text) <= _LISTED_CHARACTERS else f"{text[:_LISTED_CHARACTERS]}…"
    return {"tool": write["tool"], "args": args}


@dataclass
class OldTurns:
    """All that a prompt needs of a conversation's first turns, once they are left out whole."""

    messages: int = 0
    results: int = 0
    first_request: str = ""
    facts: Facts = field(default_factory=Facts)
    files_withheld: dict[str, list[str]] = field(default_factory=dict)
    """For each model, what its latest reply was given without."""

    @classmethod
    def restored(cls, stored: dict[str, Any] | None) -> "OldTurns":
        return replace(cls(**stored), facts=Facts(**stored["facts"])) if stored else cls()

    @property
    def stored(self) -> dict[str, Any]:
        return vars(self) | {"facts": vars(self.facts) | {"latest_writes": [*map(_listed, self.facts.latest_writes)]}}

    def take(self, history: History, left_out: int) -> bool:
        """Take in the next turn if all its messages are among the first `left_out`. Return whether they are."""
        messages = [*transcript.copied_messages(history), *transcript.messages(history, worded=False)]
        if self.messages + len(messages) > left_out:
            return False
        if not self.messages:
            assert isinstance(messages[0], UserMessage)
            self.first_request = without_files(messages[0]).text
        self.messages += len(messages)
        self.results += sum(1 for _ in results_of(history))
        for reply in transcript.replies(history):
            self.facts.operators_notes += [note.text for note in transcript.notes(history, reply.number)]
            for call in history.calls_of(reply):
                if call.tool != PLAN:  # A plan is for its own request.
                    self.facts.add_call(call)
        self.facts.operators_notes += [note.text for note in transcript.notes(history, 0)]
        for record in (step.ending for step in history.steps):
            if record and (model := record.data.get("model")):
                self.files_withheld[model] = record.data.get("files_withheld", [])
        return True


def results_of(history: History) -> Iterator[Result]:
    """Yield a turn's results in the order of their numbers, beginning with those that a fork has copied."""
    for message in transcript.copied_messages(history):
        yield from message.results if isinstance(message, ToolResults) else ()
    for reply in transcript.replies(history):
        yield from history.calls_of(reply)


def without_files(request: UserMessage) -> UserMessage:
    """Return a conversation's first request as it stays once a later one is being worked on."""
    if not request.files:
        return request
    return UserMessage(f"{request.text}\n\nSayso has left out this message's files to save room.".lstrip())
