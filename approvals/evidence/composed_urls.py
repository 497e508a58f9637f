"""Whether a call holds a URL that the agent composed itself, and so one that could carry data out of the run."""

from collections.abc import Iterator
from typing import Any

from approvals.evidence import urls
from approvals.evidence.origins import histories_behind
from approvals.policies.rules import Call
from runs.hiding.masking import leaves
from runs.history import History
from runs.models import AgentVersion, Run
from runs.states import Flag, StepKind, StepState
from runs.steps import Step
from sayso.tools import Effect


def holds_composed_url(run: Run, history: History, step: Step, call: Call) -> bool:
    """True for a read of a tainted run with a URL that stands nowhere, whole, in what the run was given or has read."""
    if call.effect != Effect.READ or Flag.TAINTED not in call.flags:
        return False
    if not (found := urls.urls_in(call.args, call.schema)):
        return False
    if len(found) > urls.MAX_URLS or max(map(len, found)) > urls.MAX_LENGTH:
        return True
    search = _Search(call, found, step)
    search.look_in(call.schema)
    for each, its_history, _ in histories_behind(run, history, step.turn):
        if search.through(each, its_history):
            return False
    return True


class _Search:
    """Crosses URLs off as it comes upon them. The agent's own words vouch for nothing, whoever repeats them."""

    def __init__(self, call: Call, found: list[str], step: Step) -> None:
        self._call, self._found, self._step = call, found, step
        self._missing = set(found)

    def through(self, run: Run, history: History) -> bool:
        """Search one run, and its children where they passed a URL on. Returns whether all are found now."""
        steps = [step for step in history.steps if step.kind is StepKind.TOOL and step is not self._step]
        for step in reversed(steps):
            if step.child:
                self._through_child(step)
            else:
                told = [step.outcome.get(key) for key in ("result", "error", "reason")]
                self.look_in([told, [[edit.data["edit"], edit.data["reason"]] for edit in step.edits]], echoes=[step])
            if not self._missing:
                return True
        for said in history.said:
            earlier = [step for step in steps if step.first and step.first.seq < said.seq]
            for message in said.data["messages"]:
                if message["role"] in ("user", "system", "tool"):
                    self.look_in(message["content"], echoes=earlier if message["role"] == "tool" else [])
        for given in _given(run, history):
            self.look_in(given)
        return not self._missing

    def look_in(self, value: Any, echoes: list[Step] | None = None) -> None:
        """`echoes` are the calls whose arguments the value may merely repeat."""
        text = _as_lines(value)
        if here := {url for url in self._missing if urls.stands_in(url, text)}:
            own = _as_lines([step.asked for step in echoes or () if not self._has_fetched_the_same(step)])
            self._missing -= {url for url in here if not urls.is_quoted_in(url, own)}

    def _has_fetched_the_same(self, step: Step) -> bool:
        """To ask the same tool for the same URLs again, as for a page's next part, tells nobody anything new."""
        has_run = step.tool == self._call.tool and step.state is StepState.DONE
        return has_run and urls.urls_in(step.args, self._call.schema) == self._found

    def _through_child(self, step: Step) -> None:
        """A child's output is a model's words. What counts is what the child had read."""
        output = _as_lines(step.outcome.get("result"))
        if any(urls.is_quoted_in(url, output) for url in self._missing):
            for child in Run.objects.filter(id=step.child, erased_at=None):
                self.through(child, History.of(child))


def _given(run: Run, history: History) -> Iterator[Any]:
    """What people and the agent's code have put before it. A child's input is its parent's words, and is left out."""
    yield None if run.parent_id else history.input
    yield history.context
    yield [note.data["note"] for notes in history.notes.values() for note in notes]
    yield [message for message in history.created.data.get("earlier", []) if message["kind"] != "replied"]
    yield [history.fork.get("instructions"), *(step.outcome.get("instructions") for step in history.steps)]
    yield list(AgentVersion.objects.filter(agent=run.agent, version=run.version).values_list("text", flat=True))


def _as_lines(value: Any) -> str:
    return "\n".join([*leaves(value), *_keys(value)])


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (key for key in value if isinstance(key, str))
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys(item)
