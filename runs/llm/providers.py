"""Connects to a model through pydantic-ai, and asks it for a reply.

Only this package speaks pydantic-ai, and imports it only when it must: web processes read journals without it.
"""

import importlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from runs.llm import replies, requests, response_bodies, streaming
from runs.llm.replies import Reply
from runs.llm.requests import ToolDefinitions
from runs.llm.streaming import PartialReply
from runs.llm.transcript import Message
from sayso import Agent
from sayso.exceptions import DefinitionError, suggest

ANSWER_TOKENS = 4096
"""The default length of a reply, not counting what the settings ask it to think."""
_EFFORTS = ("anthropic_effort", "openai_reasoning_effort", "thinking")
_NO_THINKING = {"thinking": False, "anthropic_thinking": {"type": "disabled"}}


@dataclass(frozen=True)
class Settings:
    """The settings of a model's requests: the agent's own, then the model object's, then Sayso's defaults."""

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
    """Return how many tokens to add to a reply's limit for thinking.

    Providers count thinking as part of the reply. A level of effort gets what Claude's budget for it would be.
    """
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
    """Raise `DefinitionError` for a setting that does not exist.

    pydantic-ai ignores a setting that it does not know, so a misspelt one would silently do nothing.
    """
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


# Connecting and asking.

os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
_EXTRAS = ("openai", "anthropic", "google")


@dataclass(frozen=True)
class Model:
    """A connected pydantic-ai model, with its settings and its prices."""

    name: str
    client: Any
    settings: Settings = field(default_factory=Settings, kw_only=True)

    @property
    def address(self) -> str:
        """Where its requests go, without any password or query. Empty if that is not known."""
        url = urlsplit(str(getattr(self.client, "base_url", None) or ""))
        return url._replace(netloc=url.netloc.rpartition("@")[2], query="").geturl()

    async def request(self, agent: Agent, messages: Sequence[Message], max_tokens: int, partial: PartialReply) -> Reply:
        """Ask for a reply. If the agent streams and the model can, its words are written to `partial` as they come."""
        from pydantic_ai.direct import model_request, model_request_stream

        tools = ToolDefinitions(agent)
        parameters = tools.parameters()
        history = requests.library_messages(messages, agent.instructions, self.name, tools)
        prepared = self.client.prepare_messages(history, parameters)
        options = {
            "model_settings": self.settings.for_request(history, max_tokens),
            "model_request_parameters": parameters,
        }
        with response_bodies.capturing(_members(self.client), max_tokens) as captured:
            if agent.stream and all(map(streaming.can_stream, _members(self.client, wrappers=True))):
                request = model_request_stream(self.client, prepared, **options)
                response = await streaming.read(request, captured, partial, max_tokens, self._spent)
            else:
                response = await model_request(self.client, prepared, **options)
        return replies.read(response, captured.body, tools, self._cost_of(response))

    def price(self, input_tokens: int, output_tokens: int, **cached: int) -> float | None:
        """Return a call's price in US dollars, or None if that is not known. `cached` counts parts of the input."""
        from genai_prices import Usage, calc_price

        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens, **cached)
        try:
            return float(calc_price(usage, self.client.model_name, provider_id=self.client.system).total_price)
        except LookupError:
            return None

    def highest_price(self, input_tokens: int, output_tokens: int) -> float | None:
        """Return what a call costs if none of its input is in the cache, and all of it has to be written there."""
        return self.price(input_tokens, output_tokens, **dict.fromkeys(self.settings.cache_writes, input_tokens))

    def _cost_of(self, response: Any) -> float | None:
        usage = response.usage
        try:
            return float(response.cost().total_price if usage.cost is None else usage.cost)
        except ValueError:  # The server reported no usage, as some compatible ones do not. That is not a cost of zero.
            return None
        except (LookupError, AssertionError):  # The server has its own name for the model.
            return self._price_of(usage)

    def _price_of(self, usage: Any) -> float | None:
        kinds = ("cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens")
        cached = {kind: count for kind in kinds if (count := getattr(usage, kind))}
        return self.price(usage.input_tokens, usage.output_tokens, **cached)

    def _spent(self, usage: Any) -> Reply | None:
        """Return the usage of a stream that did not finish, as a reply with no parts. None if it reported none."""
        if not (usage.input_tokens or usage.output_tokens):
            return None
        try:
            cost = self._price_of(usage) if usage.cost is None else float(usage.cost)
        except ValueError:  # Its counts contradict each other.
            cost = None
        tokens = (usage.input_tokens, usage.output_tokens)
        return Reply([], None, None, *tokens, cost, usage.cache_read_tokens, usage.cache_write_tokens)


def connect(agent: Agent, model: Any) -> Model:
    """Return a connected model.

    This is done at start-up, so that a missing extra or key stops the worker and not the first run.
    """
    client = _client_for(agent, model)
    members = list(_members(client))
    for member in members:
        if hasattr(sdk := getattr(member, "client", None), "max_retries"):
            sdk.max_retries = 0  # type: ignore[union-attr]  # Every attempt belongs in the journal.
        if hasattr(member, "validate_completion"):
            from runs.llm.chat_completions import tolerate_compatible_servers

            tolerate_compatible_servers(member)
    return Model(f"{client.system}:{client.model_name}"[:190], client, settings=settings_for(agent, members[0]))


def _client_for(agent: Agent, model: Any) -> Any:
    from pydantic_ai.models import Model as LibraryModel
    from pydantic_ai.models import infer_model

    if not isinstance(model, str | LibraryModel):
        raise DefinitionError(f"Agent {agent.name!r}: {model!r} is not a model. Give a name like 'openai:gpt-4.1'.")
    try:
        return infer_model(model.strip() if isinstance(model, str) else model)
    except ImportError as error:
        extra = next((name for name in _EXTRAS if name in str(error).lower()), None)
        fix = f"Install Sayso with its {extra!r} extra, as in pip install '.[{extra}]'." if extra else str(error)
        raise DefinitionError(f"Agent {agent.name!r} uses {model}, whose provider is not installed. {fix}") from None
    except Exception as error:  # Each provider's SDK has its own exception for a missing key.
        problem = str(error).split(" or pass it via")[0].splitlines()[0].rstrip(".")
        if problem.startswith("Unknown model"):
            problem = f"Name its provider first. For an OpenAI-compatible server that is 'openai-chat:{model}'"
        elif "OPENAI_API_KEY" in problem:
            problem += ". For a server other than OpenAI's, also set OPENAI_BASE_URL"
        raise DefinitionError(f"Agent {agent.name!r} cannot use the model {model!r}. {problem}.") from None


def _members(client: Any, *, wrappers: bool = False) -> Iterator[Any]:
    """Yield the models that make a client's requests: itself, or those inside a `WrapperModel` or a `FallbackModel`."""
    inner = [client.wrapped] if hasattr(client, "wrapped") else getattr(client, "models", [])
    if wrappers or not inner:
        yield client
    for each in inner:
        yield from _members(each, wrappers=wrappers)
