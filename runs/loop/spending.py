"""Checks a model call against the run's budget of tokens and cost, before it is made."""

from typing import Any

from typing_extensions import TypedDict

from runs.engine import family, pacing
from runs.engine.lease import Lease
from runs.llm.providers import Model
from runs.llm.replies import Reply
from runs.llm.window import tokens_in
from runs.states import Pause, StepKind
from sayso import Agent

_SHORTEST_REPLY = 16


def reply_token_limit(lease: Lease, agent: Agent, model: Model, size: int, wanted: int) -> int:
    """Return how many tokens the reply to `size` tokens of messages may have.

    Pauses the run if a short one would not fit.
    """
    budget = pacing.budget_of(lease)
    limits = [(lease.run, budget.tokens, budget.cost)] if (budget.tokens, budget.cost) != (None, None) else []
    limits += [(each.run, each.tokens, each.cost) for each in family.ceilings(lease.run, lease.history)]
    if chat := family.chat_ceiling(lease.run, lease.history):
        limits.append((chat.run, chat.tokens, chat.cost))
    prompt = _prompt_tokens(lease, agent, size) if limits else 0
    shortest = _SHORTEST_REPLY + model.settings.thinking_budget
    for run, tokens, cost in limits:
        who = "It" if run is lease.run else f"Run {run.id}, whose budget it spends from,"
        awaits = "" if run is lease.run else run.id
        if chat and run is chat.run:
            who, awaits = "Its chat token", ""
        if tokens is not None:
            used = run.input_tokens + run.output_tokens
            if (left := tokens - used - prompt) < shortest:
                needed = prompt + model.settings.thinking_budget
                detail = f"{who} has used {used:,} of its {tokens:,} tokens, and the next call needs over {needed:,}."
                lease.pause(Pause.BUDGET, detail, awaits)
            wanted = min(wanted, left)
        if cost is not None:
            least, most = model.highest_price(prompt, 0), model.highest_price(prompt, wanted)
            if least is None or most is None or run.cost is None:
                detail = (
                    f"{who} has a cost budget, but the price of {model.name} is not known. Limit its tokens instead."
                )
                lease.pause(Pause.BUDGET, detail, awaits)
            if run.cost + most > cost:
                wanted = int(wanted * (cost - run.cost - least) / (most - least)) if most > least else 0
                if wanted < shortest:
                    detail = f"{who} has spent ${run.cost:.4f}, and the next call would pass ${cost:g}."
                    lease.pause(Pause.BUDGET, detail, awaits)
    return wanted


def usage_of(reply: Reply | None) -> dict[str, Any]:
    """Return a reply's usage as an event's columns. A server may report anything, and they must still fit."""
    if reply is None:
        return {}
    tokens = {name: _clamped(getattr(reply, name)) for name in ("input_tokens", "output_tokens")}
    return {**tokens, "cost_micros": None if reply.cost is None else min(round(reply.cost * 1e6), 2**50)}


class CachedTokens(TypedDict, total=False, closed=True):
    cache_read_tokens: int
    cache_write_tokens: int


def cached_tokens(reply: Reply | None) -> CachedTokens:
    """Return how many input tokens came from the provider's cache and how many went into it, for an event's data."""
    found: CachedTokens = {}
    if reply and (read := _clamped(reply.cache_read_tokens)):
        found["cache_read_tokens"] = read
    if reply and (written := _clamped(reply.cache_write_tokens)):
        found["cache_write_tokens"] = written
    return found


def _clamped(count: int) -> int:
    return max(0, min(count, 2**31 - 1))


def _prompt_tokens(lease: Lease, agent: Agent, size: int) -> int:
    """Estimate the size of the next prompt, which only the provider can count.

    The next prompt holds at least the last prompt and its reply.
    """
    size += tokens_in(
        [agent.instructions, [[each.name, each.description, each.schema] for each in agent.tools.values()]]
    )
    for step in reversed(lease.history.steps):
        if step.kind is StepKind.MODEL and step.ending:
            counted = (step.ending.input_tokens or 0) + (step.ending.output_tokens or 0)
            return max(size, min(counted, agent.window))
    return size
