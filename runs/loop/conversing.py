"""The loop itself: ask the model, settle its calls, and repeat until it answers."""

import copy
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from runs import clock
from runs.engine import attempts, backoff, calls, pacing, threads
from runs.engine.error_texts import describe
from runs.engine.lease import Lease
from runs.engine.waiting import MustWait
from runs.history import History, earlier_runs
from runs.journal import Change, Entry, Stale, Type
from runs.loop import answers, instructions, spending
from runs.loop.faults import BAD_REPLY, EXPLANATIONS, UNAVAILABLE, Fault, fault_of, flaw_in, providers_account
from runs.loop.providers import Model, connect
from runs.loop.repetition import loop_in
from runs.loop.replies import Reply
from runs.loop.window import View, Window
from runs.states import Flag, Pause, StepKind, StepState
from runs.steps import Step
from sayso import Agent, Tool
from sayso.errors import DefinitionError
from sayso.memory import READ_RESULT, result_reader

MAX_BAD_REPLIES = 3


class ModelStopped(Exception):
    """The run fails at a model step. Resuming it tries that step afresh."""

    def __init__(self, message: str, step: int | None) -> None:
        super().__init__(f"{message} Resume the run to try again.")
        self.step = step


def converse(lease: Lease, agent: Agent) -> Any:
    """Everything follows from the journal, so today's prompt and tools pick up where yesterday's left off."""
    history = lease.history
    if history.steps and history.steps[0].kind is not StepKind.MODEL:
        lease.pause(Pause.CODE_CHANGED, "At step 1 the journal has a workflow's step, but the agent is now a model.")
    window: Window | None = None
    agent, models = _as_forked(lease, agent)
    step = history.steps[history.steps[-1].turn - 1] if history.steps else history.add(StepKind.MODEL)
    while True:
        while step.state is not StepState.DONE:
            window = window or Window.resuming([*map(History.of, earlier_runs(lease.run))], history, agent.window)
            with suppress(Stale):
                try:
                    _advance(lease, agent, models, step, window)
                except MustWait as must:
                    lease.park(must.waiting, must.change)
                except instructions.NoInstructions as error:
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
    """The agent and its models, with whatever a fork has put in their place."""
    fork, agent = lease.history.fork, copy.copy(agent)
    if "instructions" in fork:
        agent.instructions, agent.instructions_function = fork["instructions"], None
    try:
        return agent, [connect(agent, fork["model"])] if "model" in fork else lease.worker.catalog.models[agent.name]
    except DefinitionError as error:
        raise ModelStopped(str(error), None) from None


def _advance(lease: Lease, agent: Agent, models: list[Model], step: Step, window: Window) -> None:
    pacing.before_acting(lease, step)
    candidates = _candidates(agent, models, step)
    if pacing.wait_until(step.due):
        return
    if loop := loop_in(lease.history, agent.tools):
        lease.pause(Pause.LOOP, loop)
    data: dict[str, Any] = {}
    if agent.instructions_function:
        agent.instructions, data = instructions.for_next_call(lease, agent.instructions_function)
    model, view = _admitted(lease, agent, candidates), window.trimmed_view()
    # Offered only when it is of use, since most conversations never have a result cut.
    agent = agent.with_tool(result_reader()) if view.has_cut_results else agent
    cut_off = sum(failure.data["fault"] == Fault.CUT_OFF for failure in step.failures)
    max_tokens = spending.allowance(lease, agent, model, view.tokens, model.settings.max_tokens * 2**cut_off)
    notes, began = len(lease.history.notes.get(0, [])), time.monotonic()
    reply, error = _ask(lease, agent, model, view, max_tokens)
    fault = fault_of(error) if error else flaw_in(reply) if reply else None
    data |= {"model": model.name, "attempt": step.attempts + 1, **spending.cached_tokens(reply)}
    if reply and not fault:
        for part in reply.parts:
            lease.hide(agent.tools.get(part.get("tool", "")), part.get("args"))
        data |= _answer(agent, reply, view) | {"notes_read": notes}
        event = Entry(Type.REPLIED, data | {"flags": [] if model is models[0] else [Flag.DEGRADED]}, step.number)
    else:
        _hide_quoted_call(lease, agent, reply.explanation if reply else "")
        event = Entry(Type.MODEL_FAILED, data | _failure(agent, model, step, fault, error or reply), step.number)
    event = replace(event, duration_ms=round((time.monotonic() - began) * 1000), **spending.usage_of(reply))
    noted = lease.breakers.noting(_circuit(model), agent.breaker, healthy=fault not in UNAVAILABLE)
    lease.report(lambda: (Change() if lease.interrupted else noted) + event)


def _answer(agent: Agent, reply: Reply, view: View) -> dict[str, Any]:
    """The reply as it is stored, with what it takes to work out again what the model was shown."""
    optional = {
        "left_out": view.left_out,
        "window": agent.window if view.left_out or view.has_cut_results else None,
        "provider_details": reply.details,
    }
    present = {name: value for name, value in optional.items() if value}
    return answers.judged(agent, reply.parts) | {"provider": reply.provider, **present}


def _hide_quoted_call(lease: Lease, agent: Agent, explanation: str) -> None:
    """Gemini's account of a malformed call quotes it. If the tool has secret arguments, any part of that may be one."""
    for tool in agent.tools.values():
        if tool.name in explanation:
            lease.hide(tool, explanation)


def _ask(
    lease: Lease, agent: Agent, model: Model, view: View, max_tokens: int
) -> tuple[Reply | None, BaseException | None]:
    """The model's reply, or else what went wrong."""
    began = time.monotonic()
    job = threads.Job(model.name, lambda: model.request(agent, view.messages, max_tokens), loop="models")
    if not attempts.wait(job, agent.timeout, lambda: lease.interrupted):
        job.abandon(cancel=True)
        return None, TimeoutError(f"no answer in {time.monotonic() - began:.0f} seconds")
    return job.result, job.error


def _failure(
    agent: Agent, model: Model, step: Step, fault: Fault | None, cause: BaseException | Reply | None
) -> dict[str, Any]:
    """Only a model that is unavailable is given time to recover. A bad reply is asked for again at once."""
    asked_for = backoff.retry_after(cause) if isinstance(cause, BaseException) else None
    wait = backoff.delay(agent.retry, step.tries + 1, asked_for) if fault in UNAVAILABLE else 0
    where = f" (at {model.address})" if model.address else ""
    said = describe(cause) + where if isinstance(cause, BaseException) else providers_account(cause) if cause else ""
    return {"fault": fault, "error": said, "retry_at": clock.after(wait)}


def _candidates(agent: Agent, models: list[Model], step: Step) -> list[Model]:
    """The models that have attempts left at this step. With none, the run stops at once."""
    faults = [Fault(failure.data["fault"]) for failure in step.failures]
    gave_up = faults and faults[-1] not in (*UNAVAILABLE, *BAD_REPLY)
    models = (
        []
        if gave_up or sum(fault in BAD_REPLY for fault in faults) >= MAX_BAD_REPLIES
        else _untired(agent, models, step)
    )
    if not models:
        last = step.failures[-1].data
        said = f" It said: {last['error']}" if last["error"] else ""
        raise ModelStopped(f"{EXPLANATIONS[faults[-1]]} ({last['model']}, attempt {step.tries}.{said})", step.number)
    return models


def _admitted(lease: Lease, agent: Agent, models: list[Model]) -> Model:
    for model in models:
        if lease.breakers.admit(_circuit(model), agent.timeout):
            return model
    raise pacing.breaker_wait(lease, _circuit(models[0]), agent.breaker)


def _untired(agent: Agent, models: list[Model], step: Step) -> list[Model]:
    tried = [failure.data["model"] for failure in step.failures]
    return [each for each in models if tried.count(each.name) < agent.retry.attempts]


def _circuit(model: Model) -> str:
    return f"model {model.name}"
