"""Issues chat tokens, recognises them and counts their requests.

A chat token has no rights of its own. Each request acts as the API token that issued it, with the rights that this has
then, narrowed to starting runs of one agent.
"""

import math
import secrets
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet
from pydantic import Field

from people import tokens
from people.keys import keyring
from people.models import Token
from people.roles import Actor, Role
from runs import clock, starting
from runs.journal import Erased, Journal, locked
from runs.models import ChatToken, Run
from runs.schemas import Body
from runs.selectors.access import find_run
from sayso import codec
from sayso.crypto import Cipher
from sayso.exceptions import Invalid, NotFound, Refusal, Throttled
from sayso.schemas import fields_not_json

PREFIX = "sayso_chat_"
"""An API token has only hexadecimal digits after `sayso_`, so none starts like this."""
DEFAULT_SECONDS, MAX_SECONDS = 3600, 86_400
MAX_CONTEXT_BYTES = 64 * 1024
REQUESTS_PER_MINUTE = 120
_PLACE = "a chat token"


class ChatBudget(Body):
    """What one chat token may spend, over all the turns that it starts."""

    turns: int = Field(default=50, ge=0, le=1000, strict=True, description="With 0 it can start none.")
    file_bytes: int = Field(default=50 * 2**20, ge=0, le=2**40, strict=True, description="With 0 it sends no files.")
    tokens: int = Field(default=2_000_000, ge=1, le=2**40, strict=True, description="The model's input and output.")
    cost: float | None = Field(default=None, gt=0, le=1e6, strict=True, description="US dollars.")


@dataclass(frozen=True)
class ChatTerms:
    """What an application's server fixes when it asks for a chat token."""

    agent: str
    context: dict[str, Any] | None = None
    labels: dict[str, str] = field(default_factory=dict)
    continues: str | None = None
    seconds: float = DEFAULT_SECONDS
    budget: ChatBudget = field(default_factory=ChatBudget)


class NoChatToken(Refusal):
    status = 401
    title = "No valid token"

    def __init__(self) -> None:
        super().__init__("This chat token is unknown or has expired. Ask the site's server for a new one.")


class TooFrequent(Throttled):
    title = "Too many requests"

    def __init__(self, token: ChatToken) -> None:
        seconds = max(1, math.ceil((token.minute_end - clock.now()).total_seconds()))
        super().__init__(f"A chat token may make {REQUESTS_PER_MINUTE} requests a minute. Try again in {seconds} s.")
        self.seconds = seconds


@dataclass(frozen=True)
class Chat:
    """A valid chat token, as it stood when a request came with it.

    It is deliberately no `Actor`, so that it cannot be passed to code that would show it all of its issuer's runs.
    """

    token: ChatToken
    issuer: Actor
    context: dict[str, Any] = field(repr=False)
    labels: dict[str, str]

    @property
    def agent(self) -> str:
        return self.token.agent

    @property
    def conversation(self) -> str:
        """The id of its conversation's first run, or nothing if it has yet to start one."""
        return self.token.conversation

    def check(self) -> None:
        """Raise `NoChatToken` if it is no longer valid. An open stream calls this now and then."""
        if not (_live().filter(pk=self.token.pk).exists() and _issuer(self.token)):
            raise NoChatToken


def issue(actor: Actor, terms: ChatTerms) -> tuple[str, datetime]:
    """Store a new chat token, and return its secret and the time at which it expires."""
    actor.require(Role.REQUESTER, "ask for a chat token")
    assert actor.token_id, "Only an API token can issue a chat token."
    agent = starting.find_agent(actor, terms.agent.strip(), "hold a conversation with it").name
    _narrowed(actor, agent).require_team("issue its chat tokens", agent)  # A customer never has an admin's reach.
    if problems := fields_not_json({"context": terms.context}) | starting.label_problems(terms.labels):
        raise Invalid.at(problems)
    if len(codec.encode(terms.context)) > MAX_CONTEXT_BYTES:
        raise Invalid.at({"context": f"may be at most {MAX_CONTEXT_BYTES >> 10} kB as JSON"})
    issuer_expires_at = Token.objects.get(pk=actor.token_id).expires_at
    secret = PREFIX + secrets.token_hex(24)
    token = ChatToken(
        digest=tokens.digest(secret),
        issuer_id=actor.token_id,
        agent=agent,
        payload=_cipher(secret).seal(codec.encode({"context": terms.context or {}, "labels": terms.labels}), _PLACE),
        expires_at=min(filter(None, (clock.after(terms.seconds), issuer_expires_at))),
        budget=terms.budget.model_dump(),
        minute_end=clock.now(),
    )
    with transaction.atomic():
        if terms.continues is not None:
            token.conversation = _continued(_narrowed(actor, agent), terms).conversation
        token.save()
    return secret, token.expires_at


def _continued(issuer: Actor, terms: ChatTerms) -> Run:
    """Return the turn that a new token is to continue, with its conversation locked against an erasure."""
    try:
        earlier = find_run(issuer, (terms.continues or "").strip())
    except NotFound:
        raise Invalid.at({"continues": "is not a run of this agent that this token's user requested"}) from None
    if not earlier.is_turn:
        raise Invalid.at({"continues": "is a child of another run, and not a turn of a conversation"})
    with locked(earlier.conversation) as first:
        if first.run.erased_at:
            raise Erased(first.run)
    # The id usually comes from the page, so this is what keeps one customer out of another's conversation.
    if codec.as_stored(terms.context or {}) != Journal(earlier).created().data["context"]:
        raise Invalid.at({"continues": "has another context than the one sent, and so may be another customer's"})
    return earlier


def authenticate(secret: str) -> Chat:
    """Return what a chat token stands for, or raise `NoChatToken`."""
    token = _live().filter(digest=tokens.digest(secret := secret.strip())).first()
    if not (token and (issuer := _issuer(token))):
        raise NoChatToken
    fixed = codec.decode(_cipher(secret).open(bytes(token.payload), _PLACE))
    return Chat(token, issuer, fixed["context"], fixed["labels"])


def count_request(chat: Chat) -> None:
    """Count a request against the token's rate, which all web processes share, or raise `TooFrequent`."""
    token, now = chat.token, clock.now()
    row = ChatToken.objects.filter(pk=token.pk)
    if token.minute_end <= now:
        if row.filter(minute_end__lte=now).update(requests=1, minute_end=now + timedelta(minutes=1)):
            return
        token.refresh_from_db(fields=["requests", "minute_end"])
    check_rate(chat)  # First, so that a flood takes no lock.
    if not row.filter(requests__lt=REQUESTS_PER_MINUTE).update(requests=F("requests") + 1):
        raise TooFrequent(token)


def check_rate(chat: Chat) -> None:
    """Raise `TooFrequent` if the token's rate was used up when its row was read. Nothing is counted."""
    if chat.token.requests >= REQUESTS_PER_MINUTE and chat.token.minute_end > clock.now():
        raise TooFrequent(chat.token)


def expired() -> QuerySet[ChatToken]:
    return ChatToken.objects.filter(expires_at__lte=clock.now())


def _live() -> QuerySet[ChatToken]:
    return ChatToken.objects.filter(expires_at__gt=clock.now())


def _issuer(token: ChatToken) -> Actor | None:
    """Return the actor that a chat token acts as, or None if its issuer could no longer start its agent."""
    actor = tokens.actor_for(token.issuer_id)
    if actor and actor.has(Role.REQUESTER) and actor.token_reaches(token.agent):
        narrowed = _narrowed(actor, token.agent)
        return narrowed if narrowed.acts_on(token.agent) else None
    return None


def _narrowed(actor: Actor, agent: str) -> Actor:
    return replace(
        actor, roles=frozenset([Role.REQUESTER]), agents=frozenset([agent]), via=f"a chat token of {actor.via}"
    )


def _cipher(secret: str) -> Cipher:
    """Return the cipher of a token's payload. Its key is stored nowhere, so a rotation has nothing to wrap anew."""
    return Cipher(keyring().mac(_PLACE, secret))
