"""Finds the conversation behind a thread, and adds a front end's new messages to it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ag_ui import core
from django.db.models import QuerySet

from people import tokens
from people.keys import keyring
from people.roles import Actor
from runs import starting
from runs.ag_ui import messages
from runs.chat import turns
from runs.chat.tokens import Chat
from runs.chat.turns import Turn
from runs.gate import Backends
from runs.models import Run
from runs.selectors.access import find_run, visible_runs
from runs.streaming.events import StreamEvent
from sayso.exceptions import Conflict, NotFound, Refusal

TURNS_READ = 200
"""A front end keeps what it has of older turns, and is not sent them."""


class Thread(ABC):
    """A conversation with one agent, as one caller may read and continue it. It may have no turn yet."""

    agent: str

    @abstractmethod
    def runs(self) -> QuerySet[Run]:
        """Return its turns as they are now."""

    @abstractmethod
    def start(self, request: starting.RunRequest, backends: Backends) -> Run:
        """Start a turn. The same request again gives the same one."""

    @abstractmethod
    def check(self, run: Run) -> None:
        """Raise a `Refusal` once the caller may no longer read this turn."""

    async def shown(self, run: Run, event: StreamEvent) -> StreamEvent:
        """Return an event of a turn's stream as the caller may see it."""
        return event

    def read(self) -> list[Turn]:
        """Return its latest turns, the oldest first."""
        return turns.read_turns(list(self.runs().order_by("-id")[:TURNS_READ])[::-1])

    def take(self, history: Sequence[core.Message], backends: Backends) -> list[Turn]:
        """Start a turn if the front end's history has anything new, and return the latest turns."""
        try:
            return self._take(history, "interrupt", backends)
        except Conflict:  # A paused turn is not the caller's to interrupt, or another request has just come first.
            return self._take(history, "queue", backends)

    def _take(self, history: Sequence[core.Message], if_waiting: str, backends: Backends) -> list[Turn]:
        earlier = self.read()
        if not (new := messages.unanswered(history, earlier)):
            return earlier
        place: dict[str, Any] = {"continues": earlier[-1].status.run.id, "if_waiting": if_waiting} if earlier else {}
        try:
            self.start(self._request(new, place), backends)
        except Refusal as refusal:
            if len(new) == 1 or isinstance(refusal, Conflict):
                raise
            # A front end keeps a message that was refused, which must not spoil every later one.
            self.start(self._request(new := new[-1:], place), backends)
        for message in new:
            messages.with_thumbnails(message)
        return self.read()

    def _request(self, new: Sequence[core.UserMessage], place: dict[str, Any]) -> starting.RunRequest:
        text, files = "\n\n".join(filter(None, map(messages.text_of, new))), messages.files_of(new)
        return starting.RunRequest(self.agent, text, files=files, message=messages.fingerprint(new[-1]), **place)


@dataclass
class UserThread(Thread):
    """The thread of an API token. Its id means something only together with the token's user and the agent."""

    actor: Actor
    agent: str
    id: str

    def runs(self) -> QuerySet[Run]:
        if not (first := starting.started_with_key(self.actor, self._key())):
            return Run.objects.none()
        return visible_runs(self.actor).filter(conversation=find_run(self.actor, first.id).id, parent=None)

    def start(self, request: starting.RunRequest, backends: Backends) -> Run:
        key = self._key(request.message) if request.continues else self._key()
        return starting.start(self.actor, request, idempotency_key=key, backends=backends)

    def check(self, run: Run) -> None:
        if not (self.actor.token_id and (actor := tokens.actor_for(self.actor.token_id))):
            raise NotFound("The token that opened this stream has ended.")
        find_run(actor, run.id)

    def _key(self, *message: str) -> str:
        """Return a turn's idempotency key. The first turn's names only the thread, which is how that is found."""
        return keyring().keyed_hash("ag-ui thread", self.agent, self.id, *message)


@dataclass
class ChatThread(Thread):
    """The thread of a chat token, which is the token's one conversation whatever id the front end has for it."""

    chat: Chat
    agent: str

    def runs(self) -> QuerySet[Run]:
        if not self.chat.conversation:
            self.chat.token.refresh_from_db(fields=["conversation"])
        return turns.turns_of(self.chat)

    def start(self, request: starting.RunRequest, backends: Backends) -> Run:
        return turns.take_turn(self.chat, request, backends, idempotency_key=request.message)

    def check(self, run: Run) -> None:
        self.chat.check()

    async def shown(self, run: Run, event: StreamEvent) -> StreamEvent:
        return await turns.shown_event(self.chat, run, event)
