"""A model that gives the replies that were written down for it."""

from asyncio import sleep
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from evaluation.cases import shape
from evaluation.sandbox.driver import Driver
from runs.engine import backoff
from runs.engine.lease import Lease
from runs.loop.providers import Model
from runs.loop.replies import Reply
from runs.loop.transcript import Message
from runs.states import StepKind, StepState
from sayso import Agent


class Script:
    """Finds its place from the run's journal, so that neither a crash nor a trimmed conversation can move it."""

    def __init__(
        self, driver: Driver, replies_for: Callable[[Lease], Sequence[shape.Reply]], problems: list[str]
    ) -> None:
        self._driver, self._replies_for, self._problems = driver, replies_for, problems
        self._reached: dict[str | None, int] = {}

    def next_reply(self) -> shape.Reply | None:
        [lease] = self._driver.worker.leases.values()
        done = sum(step.kind is StepKind.MODEL and step.state is StepState.DONE for step in lease.history.steps)
        replies, place = self._replies_for(lease), self._reached.get(lease.run.continues_id, 0) + done
        self._reached[lease.run.id] = place + 1
        if place < len(replies):
            return replies[place]
        self._problems.append(
            f"The model of {lease.run.agent} was asked for reply {place + 1}, and has {len(replies)}."
        )
        return None


@dataclass(frozen=True)
class ScriptedModel(Model):
    client: Script

    async def request(self, agent: Agent, messages: Sequence[Message], max_tokens: int) -> Reply:
        if (reply := self.client.next_reply()) is None:
            return Reply([], None, "content_filter", 0, 0, 0)  # A refusal, which the engine does not retry.
        said = [{"kind": "text", "text": reply.say}] if reply.say else []
        calls = [{"kind": "call", "id": "", "tool": call.tool, "args": call.args} for call in reply.calls]
        return Reply([*said, *calls], None, "stop", *reply.tokens, reply.cost or 0)

    def price(self, input_tokens: int, output_tokens: int, **cached: int) -> float:
        return 0


@dataclass(frozen=True)
class WatchedModel(Model):
    """Another model, with something to do before each request."""

    client: Model
    before: Callable[[], None]
    _failures: list[Exception] = field(default_factory=list)

    async def request(self, agent: Agent, messages: Sequence[Message], max_tokens: int) -> Reply:
        self.before()
        if self._failures:  # The sandbox skips the engine's backoff, and a real provider needs real time to recover.
            delay = backoff.delay(agent.retry, len(self._failures), backoff.retry_after(self._failures[-1]))
            await sleep(min(delay, agent.timeout / 2))
        try:
            reply = await self.client.request(agent, messages, max_tokens)
        except Exception as error:
            self._failures.append(error)
            raise
        self._failures.clear()
        return reply

    def price(self, input_tokens: int, output_tokens: int, **cached: int) -> float | None:
        return self.client.price(input_tokens, output_tokens, **cached)
