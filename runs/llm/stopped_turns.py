"""What the model is told of an earlier turn that was interrupted or cancelled, and of the calls that it never made."""

from runs.history import History
from runs.journal import Type
from runs.states import StepKind, StepState
from runs.steps import Step
from sayso import codec
from sayso.tools import NOT_WRITES

_INTERRUPTED = "The user wrote again before the request above was finished, which stopped the work on it."
_CANCELLED = "The request above was cancelled before it was finished."
_CALLS_LISTED = 50


def last_words(history: History) -> str:
    """Return what had been streamed of the reply that was being written when the turn was stopped."""
    failures = history.steps[-1].failures if history.steps else []
    last = failures[-1] if failures else None
    return last.data.get("words", "").strip() if last and last.type is Type.MODEL_FAILED else ""


def notice(history: History) -> str:
    """Return the message that follows a stopped turn."""
    is_interrupted = bool(history.stop and "interrupted_by" in history.stop.data)
    said = ["A note from Sayso:", _INTERRUPTED if is_interrupted else _CANCELLED]
    calls = [step for step in history.steps if step.kind is StepKind.TOOL]
    if last_words(history):
        said.append("Your reply broke off where it ends above, and the user saw no more of it than that.")
    if not calls:
        said.append("No tool was called for it.")
    elif history.steps[0].kind is StepKind.MODEL:
        said.append("The results above say which calls ran. Nothing else did, and nothing is still waiting to run.")
    else:  # A workflow's calls are not among the messages.
        latest = [{"tool": step.tool, "status": _status(step)} for step in calls[-_CALLS_LISTED:]]
        said.append(f"It had come to {len(calls):,} calls, of which these are the latest: {codec.as_text(latest)}")
    if is_interrupted:
        said.append("Read it together with what the user says next, and do only what they still want.")
    return " ".join(said)


def why_not_run(step: Step) -> str:
    """Return how far a call had come when its run stopped."""
    if step.listening:
        return "The run was stopped before any signal came, and no longer waits for one."
    if step.attempts and step.effect in (*NOT_WRITES, ""):
        return "The run was stopped before this call gave a result."
    if step.attempts:
        return "This call was attempted and had no effect. The run was stopped before it could be tried again."
    if step.consent and step.consent.complete:
        return "This call was approved, but the run was stopped before it started. It did not run."
    if step.asks:
        return "The run was stopped, so this call was withdrawn before any decision on it. It did not run."
    if step.first and step.first.type is Type.OPENED:
        return "This question was withdrawn with no answer that could be used, because the run was stopped."
    return "The run was stopped before this call ran."


def _status(step: Step) -> str:
    return "unknown" if step.doubts else "not_run" if step.state is StepState.CANCELLED else step.state.value
