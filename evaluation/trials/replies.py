"""A model that gives the replies that were written down for it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from evaluation.cases import shape
from evaluation.cases.patterns import fits
from people.refusals import Invalid
from runs.loop.providers import Model, Reply
from runs.loop.transcript import Message, Replied, Said
from runs.typed import typed_value
from sayso import Agent

Script = Callable[[Agent, list[Message]], Sequence[shape.Reply]]


@dataclass(frozen=True)
class ScriptedModel(Model):
    """Its place in the script is the number of replies so far, so a crash or a retry cannot move it."""

    script: Script
    ran_out: Callable[[str], None]

    async def request(self, agent: Agent, messages: Iterable[Message], max_tokens: int) -> Reply:
        seen = list(messages)
        replies, place = self.script(agent, seen), sum(isinstance(message, Replied) for message in seen)
        if place >= len(replies):
            self.ran_out(f"The model of {agent.name} was asked for reply {place + 1}, and has {len(replies)}.")
            return Reply([], None, "content_filter", 0, 0, 0)  # A refusal, which the engine does not retry.
        reply = replies[place]
        said = [{"kind": "text", "text": reply.say}] if reply.say else []
        calls = [{"kind": "call", "id": "", "tool": call.tool, "args": call.args} for call in reply.calls]
        return Reply([*said, *calls], None, "stop", *reply.tokens, reply.cost or 0)

    def price(self, input_tokens: int, output_tokens: int) -> float:
        return 0


@dataclass(frozen=True)
class WatchedModel(Model):
    """Another model, with something to do before each request."""

    before: Callable[[], None]

    async def request(self, agent: Agent, messages: Iterable[Message], max_tokens: int) -> Reply:
        self.before()
        reply: Reply = await self.client.request(agent, messages, max_tokens)
        return reply

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        price: float | None = self.client.price(input_tokens, output_tokens)
        return price


def script_of(case: shape.Case) -> Script:
    def script(agent: Agent, messages: list[Message]) -> Sequence[shape.Reply]:
        opening = next(message.text for message in messages if isinstance(message, Said))
        for child in case.children:
            if child.agent == agent.name and (child.input is None or _is_input(child.input, opening)):
                return child.replies
        return case.replies if agent.name == case.agent else []

    return script


def _is_input(pattern: object, text: str) -> bool:
    """A model is shown any input as text."""
    try:
        return fits(pattern, text) or fits(pattern, typed_value("", text))
    except Invalid:
        return False
