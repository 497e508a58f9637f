"""The loop of a model agent: ask the model, carry out its calls, and repeat until it answers."""

import copy
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from typing_extensions import TypedDict

from runs import clock
from runs.engine import calls, jobs, pacing, retries
from runs.engine.lease import Lease
from runs.engine.user_code import describe
from runs.engine.writer import MustWait
from runs.history import History
from runs.journal import Change, Entry, Record, Stale, Type, events
from runs.llm import replies
from runs.llm.failures import (
    BAD_REPLY,
    EXPLANATIONS,
    UNAVAILABLE,
    FailureKind,
    classify_error,
    classify_reply,
    finish_description,
    may_be_about_files,
)
from runs.llm.files import FileShower, suspects
from runs.llm.providers import Model, connect
from runs.llm.replies import Reply
from runs.llm.streaming import PartialReply
from runs.llm.window import View, Window, window_and_files
from runs.loop import spending
from runs.states import Flag, Pause, StepKind, StepState
from runs.steps import Step
from runs.streaming.publishing import publishing, shown_words
from sayso import Agent, Tool, codec
from sayso.builtin_tools import READ_RESULT, result_reader
from sayso.exceptions import DefinitionError
from sayso.tools import Effect

MAX_BAD_REPLIES = 3


class ModelStopped(Exception):
    """The run fails at a model step. Resuming it tries that step afresh."""

    def __init__(self, message: str, step: int | None) -> None:
        super().__init__(f"{message} Resume the run to try again.")
        self.step = step


def run_agent(lease: Lease, agent: Agent) -> Any:
    """Run a model agent until it answers, and return its output.

    Everything follows from the journal, so today's prompt and tools pick up where yesterday's left off.
    """
    history = lease.history
    if history.steps and history.steps[0].kind is not StepKind.MODEL:
        lease.pause(Pause.CODE_CHANGED, "At step 1 the journal has a workflow's step, but the agent is now a model.")
    prompt: tuple[Window, FileShower] | None = None
    agent, models = _as_forked(lease, agent)
    step = history.steps[history.steps[-1].proposed_in - 1] if history.steps else history.add(StepKind.MODEL)
    while True:
        while step.state is not StepState.DONE:
            prompt = prompt or window_and_files(lease.run, history, agent.window)
            with suppress(Stale):
                try:
                    _advance(lease, agent, models, step, *prompt)
                except MustWait as must:
                    lease.park(must.waiting, must.change)
                except NoInstructions as error:
                    raise ModelStopped(str(error), None) from None
        if "output" in step.outcome:
            return step.outcome["output"]
        calls.settle(lease, history.calls_of(step), lambda name: _tool_named(agent, name))
        recent = history.steps[max(history.resumed_after, len(history.steps) - MAX_BAD_REPLIES) :]
        if len(recent) == MAX_BAD_REPLIES and all("correction" in each.outcome for each in recent):
            problem = step.outcome["correction"]
            raise ModelStopped(f"The model gave no valid output in {MAX_BAD_REPLIES} tries. ({problem})", None)
        step = history.add(StepKind.MODEL)


def _tool_named(agent: Agent, name: str) -> Tool | None:
    return agent.tools.get(name) or (result_reader() if name == READ_RESULT else None)


def _as_forked(lease: Lease, agent: Agent) -> tuple[Agent, list[Model]]:
    """Return the agent and its models, with whatever a fork has put in their place."""
    fork, agent = lease.history.fork, copy.copy(agent)
    if "instructions" in fork:
        agent.instructions, agent.instructions_function = fork["instructions"], None
    try:
        return agent, [connect(agent, fork["model"])] if "model" in fork else lease.worker.catalog.models[agent.name]
    except DefinitionError as error:
        raise ModelStopped(str(error), None) from None


def _advance(lease: Lease, agent: Agent, models: list[Model], step: Step, window: Window, files: FileShower) -> None:
    """Make one attempt at a model step, and record the reply or the failure."""
    pacing.before_acting(lease, step)
    candidates = _candidates(agent, models, step)
    if pacing.wait_until(step.due):
        return
    if loop := detect_loop(lease.history, agent.tools):
        lease.pause(Pause.LOOP, loop)
    new: NewInstructions = {}
    if agent.instructions_function:
        agent.instructions, new = instructions_for_next_call(lease, agent.instructions_function)
    model, view = _admitted(lease, agent, candidates), window.trimmed_view()
    # Offered only when it is of use, since most conversations never have a result cut.
    agent = agent.with_tool(result_reader()) if view.has_cut_results else agent
    cut_off = sum(failure["fault"] == FailureKind.CUT_OFF for failure in _failures(step))
    max_tokens = spending.reply_token_limit(lease, agent, model, view.tokens, model.settings.max_tokens * 2**cut_off)
    withheld = files.withheld_from(model.name, step)
    view = replace(view, messages=files.shown(view.messages, withheld))
    notes, began = len(lease.history.notes.get(0, [])), time.monotonic()
    with publishing(lease, agent, step.number) as publish:
        partial = PartialReply(publish)
        reply, error = _request_reply(lease, agent, model, view, max_tokens, partial)
    spent = reply or partial.spent()
    fault = classify_error(error) if error else classify_reply(reply) if reply else None
    call: events.ModelCall = {**new, "model": model.name, "attempt": step.attempts + 1, **spending.cached_tokens(spent)}
    if fault and may_be_about_files(fault, error) and (suspected := suspects(view.messages)):
        fault, withheld = FailureKind.FILES, [*withheld, *suspected]
    if withheld:
        call["files_withheld"] = withheld
    if reply and not fault:
        for part in reply.parts:
            lease.hide(agent.tools.get(part.get("tool", "")), part.get("args"))
        data = _reply_data(call, agent, reply, view, notes)
        data["flags"] = [] if model is models[0] else [Flag.DEGRADED]
        event = Entry(Type.REPLIED, data, step=step.number)
    elif lease.interrupted and not reply:
        stopped: events.ModelFailed = {**call, "fault": events.STOPPED, "error": "", "retry_at": clock.now()}
        stopped["words"] = shown_words(lease, agent, partial.text)
        event = Entry(Type.MODEL_FAILED, stopped, step=step.number)
    else:
        assert fault
        _hide_quoted_call(lease, agent, reply.explanation if reply else "")
        event = Entry(
            Type.MODEL_FAILED, _failure_data(call, agent, model, step, fault, error or reply), step=step.number
        )
    event = replace(event, duration_ms=round((time.monotonic() - began) * 1000), **spending.usage_of(spent))
    noted = lease.breakers.count_attempt(_breaker_name(model), agent.breaker, healthy=fault not in UNAVAILABLE)
    lease.report(lambda: (Change() if lease.interrupted else noted) + event)


def _reply_data(call: events.ModelCall, agent: Agent, reply: Reply, view: View, notes_read: int) -> events.Replied:
    """Return the data of a reply's event, with what it takes to work out again what the model was shown."""
    optional: _ReplyOptions = {}
    if view.left_out:
        optional["left_out"] = view.left_out
    if agent.window and (view.left_out or view.has_cut_results):
        optional["window"] = agent.window
    if reply.details:
        optional["provider_details"] = reply.details
    judged = replies.extract_output(agent, reply.parts)
    return {**call, **judged, "provider": reply.provider, **optional, "notes_read": notes_read}


class _ReplyOptions(TypedDict, total=False, closed=True):
    left_out: int
    window: int
    provider_details: dict[str, Any]


def _hide_quoted_call(lease: Lease, agent: Agent, explanation: str) -> None:
    """Mask the provider's explanation of a failure if it may quote a secret argument.

    Gemini's account of a malformed call quotes it. If the tool has secret arguments, any part of that may be one.
    """
    for tool in agent.tools.values():
        if tool.name in explanation:
            lease.hide(tool, explanation)


def _request_reply(
    lease: Lease, agent: Agent, model: Model, view: View, max_tokens: int, partial: PartialReply
) -> tuple[Reply | None, BaseException | None]:
    """Return the model's reply, or else what went wrong."""
    began = time.monotonic()
    job = jobs.Job(model.name, lambda: model.request(agent, view.messages, max_tokens, partial), loop="models")
    has_ended = jobs.wait(job, agent.timeout, lambda: lease.interrupted)
    partial.close()
    if not has_ended:
        job.abandon(cancel=True)  # This closes the provider's connection, which stops it writing and charging.
        missing = "no end to the answer" if partial.text else "no answer"
        return None, TimeoutError(f"{missing} in {time.monotonic() - began:.0f} seconds")
    return job.result, job.error


def _failure_data(
    call: events.ModelCall,
    agent: Agent,
    model: Model,
    step: Step,
    fault: FailureKind,
    cause: BaseException | Reply | None,
) -> events.ModelFailed:
    """Return the data of a failed attempt's event.

    Only a model that is unavailable is given time to recover. A bad reply is asked for again at once.
    """
    asked_for = retries.retry_after(cause) if isinstance(cause, BaseException) else None
    wait = retries.delay(agent.retry, step.tries + 1, asked_for) if fault in UNAVAILABLE else 0
    where = f" (at {model.address})" if model.address else ""
    said = describe(cause) + where if isinstance(cause, BaseException) else finish_description(cause) if cause else ""
    return {**call, "fault": fault, "error": said, "retry_at": clock.after(wait)}


def _failures(step: Step) -> list[events.ModelFailed]:
    return [failure.data for failure in step.failures if failure.type is Type.MODEL_FAILED]


def _candidates(agent: Agent, models: list[Model], step: Step) -> list[Model]:
    """Return the models that have attempts left at this step. With none, the run stops at once."""
    faults = [FailureKind(failure["fault"]) for failure in _failures(step)]
    gave_up = faults and faults[-1] not in (*UNAVAILABLE, *BAD_REPLY, FailureKind.FILES)
    models = (
        []
        if gave_up or sum(fault in BAD_REPLY for fault in faults) >= MAX_BAD_REPLIES
        else _with_attempts_left(agent, models, step)
    )
    if not models:
        last = _failures(step)[-1]
        said = f" It said: {last['error']}" if last["error"] else ""
        raise ModelStopped(f"{EXPLANATIONS[faults[-1]]} ({last['model']}, attempt {step.tries}.{said})", step.number)
    return models


def _admitted(lease: Lease, agent: Agent, models: list[Model]) -> Model:
    """Return the first model whose breaker lets a call through, or raise `MustWait`."""
    for model in models:
        if lease.breakers.admit(_breaker_name(model), agent.timeout):
            return model
    raise pacing.breaker_wait(lease, _breaker_name(models[0]), agent.breaker)


def _with_attempts_left(agent: Agent, models: list[Model], step: Step) -> list[Model]:
    tried = [failure["model"] for failure in _failures(step) if failure["fault"] != FailureKind.FILES]
    return [each for each in models if tried.count(each.name) < agent.retry.attempts]


def _breaker_name(model: Model) -> str:
    return f"model {model.name}"


# Loop detection notices a model that goes round in circles, long before its budget would.

# For each length of cycle in turns, how many rounds of it make a loop.
_ROUNDS = {1: 4, 2: 3, 3: 3, 4: 3}
_LOOK_BACK = max(length * rounds for length, rounds in _ROUNDS.items())


def detect_loop(history: History, tools: Mapping[str, Tool]) -> str | None:
    """Describe the loop that the latest turns form, if they do. Calls whose results change are no loop."""
    prints: list[bytes] = []
    turns: list[list[Step]] = []
    for step in reversed(history.steps):
        if step.number <= history.resumed_after or len(turns) == _LOOK_BACK:
            break
        if step.kind is StepKind.MODEL and step.settled:
            calls = history.calls_of(step)
            seen = [[c.asked_tool, c.asked, c.state, c.outcome.get("result"), c.outcome.get("error")] for c in calls]
            prints.append(codec.fingerprint([seen, [c.outcome.get("signal") for c in calls]]))
            turns.append(calls)
    for length, rounds in _ROUNDS.items():
        cycle = [call for turn in reversed(turns[:length]) for call in turn]
        if not cycle or len(turns) < length * rounds or prints[: length * rounds] != prints[:length] * rounds:
            continue
        only_reads = all(call.effect == Effect.READ and call.state is StepState.DONE for call in cycle)
        if only_reads and any((tool := tools.get(call.asked_tool)) and tool.polls for call in cycle):
            return None
        names = ", ".join(call.label or "an unknown tool" for call in cycle)
        advice = " If it is waiting for something to change, give the tool polls=True." if only_reads else ""
        return f"The model has called {names} {rounds} times in a row, with the same arguments and results.{advice}"
    return None


# Instructions that are a function of the run's context.

SECONDS = 60


class NoInstructions(Exception):
    """The function gave no text."""


class NewInstructions(TypedDict, total=False, closed=True):
    instructions: str
    instructions_version: str


def instructions_for_next_call(lease: Lease, function: Callable[[dict[str, Any]], Any]) -> tuple[str, NewInstructions]:
    """Return the run's instructions, and what to add to the call's event if the journal does not have them yet.

    The function is called once for a run. The same text at every step keeps the provider's cache, even if the function
    reads the clock. A new version of the agent is asked again, so that a waiting run picks up a mended prompt as it
    does with plain text.
    """
    version = lease.worker.catalog.versions[lease.agent.name]
    calls = (record for step in lease.history.steps for record in (*step.failures, step.ending) if record)
    if (text := _first_of(version, calls)) is not None:
        return text, {}
    text = _call_instructions_function(lease, function)
    return text, {"instructions": text, "instructions_version": version}


def _first_of(version: str, records: Iterable[Record]) -> str | None:
    found = (
        record.data["instructions"]
        for record in records
        if "instructions" in record.data and record.data["instructions_version"] == version
    )
    return next(found, None)


def _call_instructions_function(lease: Lease, function: Callable[[dict[str, Any]], Any]) -> str:
    context = copy.deepcopy(lease.history.context)
    job = jobs.Job(f"instructions of {lease.agent.name}", lambda: function(context))
    if not jobs.wait(job, SECONDS, lambda: lease.interrupted):
        job.abandon(cancel=True)
        raise NoInstructions(f"The agent's instructions function gave no answer in {SECONDS} seconds.")
    if job.error:
        raise NoInstructions(f"The agent's instructions function raised {describe(job.error)}.")
    if not isinstance(job.result, str):
        raise NoInstructions(f"The agent's instructions function must return text, not {type(job.result).__name__}.")
    return job.result
