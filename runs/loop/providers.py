"""Connects to a model through pydantic-ai, asks it for a reply, and prices what it used.

Only this package speaks pydantic-ai, and imports it only when it must: web processes read journals without it.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from runs.loop import replies, requests, response_bodies
from runs.loop.replies import Reply
from runs.loop.settings import Settings, settings_for
from runs.loop.tool_definitions import ToolDefinitions
from runs.loop.transcript import Message
from sayso import Agent
from sayso.errors import DefinitionError

os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
_EXTRAS = ("openai", "anthropic", "google")


@dataclass(frozen=True)
class Model:
    name: str
    client: Any
    settings: Settings = field(default_factory=Settings, kw_only=True)

    @property
    def address(self) -> str:
        """Where its requests go, without any password or query. Empty if that is not known."""
        url = urlsplit(str(getattr(self.client, "base_url", None) or ""))
        return url._replace(netloc=url.netloc.rpartition("@")[2], query="").geturl()

    async def request(self, agent: Agent, messages: Sequence[Message], max_tokens: int) -> Reply:
        from pydantic_ai.direct import model_request

        tools = ToolDefinitions(agent)
        parameters = tools.parameters()
        history = requests.library_messages(messages, agent.instructions, self.name, tools)
        with response_bodies.capturing(_members(self.client)) as captured:
            response = await model_request(
                self.client,
                self.client.prepare_messages(history, parameters),
                model_settings=self.settings.for_request(history, max_tokens),
                model_request_parameters=parameters,
            )
        return replies.read(response, captured.body, tools, self._cost_of(response))

    def price(self, input_tokens: int, output_tokens: int, **cached: int) -> float | None:
        """In US dollars, or None for a model whose price is not known. `cached` counts parts of the input."""
        from genai_prices import Usage, calc_price

        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens, **cached)
        try:
            return float(calc_price(usage, self.client.model_name, provider_id=self.client.system).total_price)
        except LookupError:
            return None

    def highest_price(self, input_tokens: int, output_tokens: int) -> float | None:
        """What a call costs if none of its input is in the cache, and all of it has to be written there."""
        return self.price(input_tokens, output_tokens, **dict.fromkeys(self.settings.cache_writes, input_tokens))

    def _cost_of(self, response: Any) -> float | None:
        usage = response.usage
        try:
            return float(response.cost().total_price if usage.cost is None else usage.cost)
        except ValueError:  # The server reported no usage, as some compatible ones do not. That is not a cost of zero.
            return None
        except (LookupError, AssertionError):  # The server has its own name for the model.
            kinds = ("cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens")
            cached = {kind: count for kind in kinds if (count := getattr(usage, kind))}
            return self.price(usage.input_tokens, usage.output_tokens, **cached)


def connect(agent: Agent, model: Any) -> Model:
    """Done at start-up, so that a missing extra or key stops the worker and not the first run."""
    client = _client_for(agent, model)
    members = list(_members(client))
    for member in members:
        if hasattr(sdk := getattr(member, "client", None), "max_retries"):
            sdk.max_retries = 0  # type: ignore[union-attr]  # Every attempt belongs in the journal.
        if hasattr(member, "validate_completion"):
            from runs.loop.chat_completions import tolerate_compatible_servers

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


def _members(client: Any) -> Iterator[Any]:
    """The models that really make its requests: itself, or those inside a `WrapperModel` or a `FallbackModel`."""
    inner = [client.wrapped] if hasattr(client, "wrapped") else getattr(client, "models", [])
    if not inner:
        yield client
    for each in inner:
        yield from _members(each)
