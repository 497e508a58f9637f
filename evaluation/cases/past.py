"""A conversation as it is exported: masked, and with its calls described so that another trial can match them."""

from typing import Any

from evaluation.cases.patterns import fits, literal
from evaluation.scores.grounding import mentions
from evaluation.scores.reading import Reader
from evaluation.scores.trace import Call
from runs.hiding.masking import mask_of
from runs.history import History, earlier_runs
from runs.journal import Journal
from runs.models import Run
from runs.states import StepKind
from runs.steps import Step


class Past:
    def __init__(self, run: Run) -> None:
        self._mask, self._read = mask_of(run), dict[str, tuple[Run, History]]()
        turns = {each.id: each for each in [*earlier_runs(run), run]}
        self.trace = Reader(self._history).trace(turns.values())
        self.turns = [self._read[run_id][1] for run_id in turns]
        self.children = [each for run_id, each in self._read.items() if run_id not in turns]
        valid = (call for call in self.trace.calls if not call.invalid and call.refusal != "repeat")
        self.calls = [call for call in valid if self.step(call).outcome.get("source") not in ("memory", "excerpt")]
        """Without its plan and its notes, and without what the engine will refuse again by itself."""

    @property
    def used_a_model(self) -> bool:
        return any(step.kind is StepKind.MODEL for _, history in self._read.values() for step in history.steps)

    def step(self, call: Call) -> Step:
        return self._read[call.run_id][1].steps[call.step - 1]

    def about(self, call: Call, args: Any) -> dict[str, Any]:
        """Leaves out a model's own prose, which it would word differently next time, unless it tells calls apart."""
        if self.used_a_model and (call.is_write or call.is_question or call.child) and isinstance(args, dict):
            kept = {name: value for name, value in args.items() if not self._is_wording(call, name, value)}
            others = [each for each in self.calls if each.tool == call.tool and each.args != call.args]
            args = args if any(fits(literal(kept), each.args) for each in others) else kept
        return {"tool": call.tool, **given(args=literal(args))}

    def _is_wording(self, call: Call, name: str, value: Any) -> bool:
        if call.is_question:
            return True
        if not is_prose(value) or name in call.changes:
            return False
        known = (source for source in self.trace.sources if source.known_at <= call.proposed_at)
        return value.rstrip().endswith((".", "!", "?")) or not any(mentions(each.value, value) for each in known)

    def _history(self, run: Run) -> History:
        self._read[run.id] = run, (history := History(map(self._mask.record, Journal(run).read())))
        return history


def is_prose(value: Any) -> bool:
    return isinstance(value, str) and len(value.split()) > 1


def given(**values: Any) -> dict[str, Any]:
    """Those that say something."""
    return {key: value for key, value in values.items() if value not in (None, "", [], {})}
