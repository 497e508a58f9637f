"""The settings of a model's requests: the agent's own, then the model object's, then Sayso's defaults."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sayso import Agent
from sayso.errors import DefinitionError, suggest

ANSWER_TOKENS = 4096
"""The default length of a reply, not counting what the settings ask it to think."""
_EFFORTS = ("anthropic_effort", "openai_reasoning_effort", "thinking")
_NO_THINKING = {"thinking": False, "anthropic_thinking": {"type": "disabled"}}


@dataclass(frozen=True)
class Settings:
    values: Mapping[str, Any] = field(default_factory=dict)
    """What to send. pydantic-ai puts the model object's own beneath them."""
    max_tokens: int = ANSWER_TOKENS
    thinking_budget: int = 0
    """For Claude with a fixed budget of thinking, the least that it can be. `max_tokens` must be more."""
    cache_writes: tuple[str, ...] = ()
    """The kinds of token, as genai-prices names them, that an uncached prompt is charged as."""

    def for_request(self, history: Sequence[Any], max_tokens: int) -> Any:
        # With a budget, Claude refuses to go on with a turn whose first reply has no thinking. That reply may be
        # another model's, or have been trimmed away, so the rest of such a turn does without.
        is_refused = self.thinking_budget and _turn_began_without_thinking(history)
        return {**self.values, **(_NO_THINKING if is_refused else {}), "max_tokens": max_tokens}


def settings_for(agent: Agent, model: Any) -> Settings:
    """Resolve an agent's settings for one pydantic-ai model. Raises `DefinitionError` for a name that is no setting."""
    for name in agent.settings:
        _check_name(agent, name)
    own, profile = model.settings or {}, model.profile
    values = {"cache": own.get("cache", True), **agent.settings}
    merged = {**own, **values}
    max_tokens = agent.max_tokens or merged.get("max_tokens") or ANSWER_TOKENS + _room_to_think(merged)
    cache_writes: tuple[str, ...] = ()
    if profile.get("supports_cache") and (retention := model.resolve_cache_retention(values)):
        is_hour = retention.total_seconds() == 3600
        cache_writes = ("cache_write_tokens", "cache_write_1h_tokens") if is_hour else ("cache_write_tokens",)
    return Settings(values, max_tokens, _thinking_budget(merged, profile), cache_writes)


def _room_to_think(settings: Mapping[str, Any]) -> int:
    """Providers count thinking as part of the reply. A level of effort gets what Claude's budget for it would be."""
    from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP

    budgets = [
        (settings.get("anthropic_thinking") or {}).get("budget_tokens"),
        (settings.get("google_thinking_config") or {}).get("thinking_budget"),
        *(ANTHROPIC_THINKING_BUDGET_MAP.get(settings.get(name, False)) for name in _EFFORTS),
    ]
    return next((budget for budget in budgets if isinstance(budget, int) and budget > 0), 0)


def _thinking_budget(settings: Mapping[str, Any], profile: Mapping[str, Any]) -> int:
    if "anthropic_supports_adaptive_thinking" not in profile:
        return 0
    if thinking := settings.get("anthropic_thinking"):
        return int(thinking.get("budget_tokens", 0))
    # pydantic-ai fits the budget for a level of thinking to `max_tokens`, down to Anthropic's least.
    return 1024 if settings.get("thinking") and not profile["anthropic_supports_adaptive_thinking"] else 0


def _turn_began_without_thinking(history: Sequence[Any]) -> bool:
    first_reply = None
    for message in reversed(history):
        if message.kind == "response":
            first_reply = message
        elif any(part.part_kind == "user-prompt" for part in message.parts):
            break
    return first_reply is not None and first_reply.parts[0].part_kind != "thinking"


def _check_name(agent: Agent, name: str) -> None:
    """pydantic-ai ignores a setting that it does not know, so a misspelt one would silently do nothing."""
    from pydantic_ai.settings import ModelSettings

    known = {*ModelSettings.__annotations__}
    if name in known:
        return
    try:  # A provider's own settings begin with its name.
        module = importlib.import_module(f"pydantic_ai.models.{name.partition('_')[0]}")
    except ImportError as error:
        if not (error.name or "").startswith("pydantic_ai.models."):
            return  # That provider is not installed, so none of this worker's models would use the setting.
        known.add("openai_reasoning_effort")
    else:
        kinds = [kind for label, kind in vars(module).items() if label.endswith("ModelSettings")]
        known.update(setting for kind in kinds for setting in kind.__annotations__)
    if name not in known:
        raise DefinitionError(f"Agent {agent.name!r}: {name!r} is not a model setting. {suggest(name, known)}")
