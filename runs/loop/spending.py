"""Holds a model call against the run's budget of tokens and cost, before it is made."""

from collections.abc import Sequence
from typing import Any

from runs.engine import pacing
from runs.engine.lease import Lease
from runs.loop.providers import Model, Reply
from runs.loop.transcript import Message
from runs.states import Pause, StepKind
from sayso import Agent, codec

_BYTES_PER_TOKEN = 4
_SHORTEST_REPLY = 16


def allowance(lease: Lease, agent: Agent, model: Model, messages: Sequence[Message], wanted: int) -> int:
    """How many tokens the reply may have. Pauses the run if the prompt and a short reply would not fit."""
    budget, run = pacing.budget_of(lease), lease.run
    if budget.tokens is None and budget.cost is None:
        return wanted
    prompt = _prompt_tokens(lease, agent, messages)
    if budget.tokens is not None:
        used = run.input_tokens + run.output_tokens
        if (left := budget.tokens - used - prompt) < _SHORTEST_REPLY:
            detail = f"It has used {used:,} of its {budget.tokens:,} tokens, and the next call needs over {prompt:,}."
            lease.pause(Pause.BUDGET, detail)
        wanted = min(wanted, left)
    if budget.cost is not None:
        least, most = model.price(prompt, 0), model.price(prompt, wanted)
        if least is None or most is None or run.cost is None:
            detail = f"It has a cost budget, but the price of {model.name} is not known. Limit its tokens instead."
            lease.pause(Pause.BUDGET, detail)
        if run.cost + most > budget.cost:
            wanted = int(wanted * (budget.cost - run.cost - least) / (most - least)) if most > least else 0
            if wanted < _SHORTEST_REPLY:
                lease.pause(
                    Pause.BUDGET, f"It has spent ${run.cost:.4f}, and the next call would pass ${budget.cost:g}."
                )
    return wanted


def usage_of(reply: Reply | None) -> dict[str, Any]:
    """An event's clear columns. A server may report anything, and they must still fit."""
    if reply is None:
        return {}
    tokens = {name: max(0, min(getattr(reply, name), 2**31 - 1)) for name in ("input_tokens", "output_tokens")}
    return {**tokens, "cost_micros": None if reply.cost is None else min(round(reply.cost * 1e6), 2**50)}


def _prompt_tokens(lease: Lease, agent: Agent, messages: Sequence[Message]) -> int:
    """An estimate: only the provider can count. The next prompt holds at least the last prompt and its reply."""
    tools = [[tool.name, tool.description, tool.schema] for tool in agent.tools.values()]
    size = len(codec.encode([agent.instructions, tools, messages])) // _BYTES_PER_TOKEN
    for step in reversed(lease.history.steps):
        if step.kind is StepKind.MODEL and step.ending:
            return max(size, (step.ending.input_tokens or 0) + (step.ending.output_tokens or 0))
    return size
