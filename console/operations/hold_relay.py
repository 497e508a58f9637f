"""Places a hold while PostgreSQL has no connection to spare, by asking a running process that has one.

The request and its answer go through Redis, signed with the secret key, so that a writer of Redis can forge neither.
"""

import logging
import secrets
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core import signing

from people.roles import COMMAND_LINE
from runs import holds
from sayso.exceptions import Invalid, Refusal

if TYPE_CHECKING:
    from redis import Redis

log = logging.getLogger(__name__)

RELAY_SECONDS = 0.5
_REQUESTS = "sayso.holds"
_VALID_SECONDS = 30


class HoldRequest:
    """One command's request for a hold. Without Redis, or while it is away, it is simply never answered."""

    def __init__(self, name: str) -> None:
        self._name, self._id, self._posted = name, secrets.token_hex(16), ""

    def is_placed(self) -> bool:
        """Return whether a process has placed the hold. If none has, it asks again. Raises a refusal that one met."""
        from redis import RedisError

        if not settings.SAYSO_REDIS_URL:
            return False
        with suppress(RedisError):
            if answer := _read(_redis().get(_answer_key(self._id)), salt=self._id):
                if answer["refusal"]:
                    raise Invalid(answer["refusal"])
                return True
            self.withdraw()
            self._posted = signing.dumps({"id": self._id, "name": self._name}, salt=_REQUESTS)
            _redis().sadd(_REQUESTS, self._posted)
            _redis().expire(_REQUESTS, _VALID_SECONDS)
        return False

    def withdraw(self) -> None:
        from redis import RedisError

        if self._posted:
            with suppress(RedisError):
                _redis().srem(_REQUESTS, self._posted)


def answer_requests() -> None:
    """Place a hold that another process has asked for, if there is one.

    Every process does this now and then. It takes a database connection only when there is a request.
    """
    from redis import RedisError

    with suppress(RedisError):  # The broker's own code logs that Redis is away.
        if request := _read(_redis().spop(_REQUESTS), salt=_REQUESTS):
            refusal = ""
            try:
                holds.hold(COMMAND_LINE, request["name"])
            except Refusal as error:
                refusal = str(error)
            answer = signing.dumps({"refusal": refusal}, salt=request["id"])
            _redis().set(_answer_key(request["id"]), answer, ex=_VALID_SECONDS)


def _read(signed: Any, salt: str) -> Any:
    try:
        return signed and signing.loads(signed.decode(errors="replace"), salt=salt, max_age=_VALID_SECONDS)
    except signing.BadSignature:
        log.warning("A message about a hold was ignored: it is old, or was not signed with SAYSO_SECRET_KEY.")
        return None


def _answer_key(request_id: str) -> str:
    return f"{_REQUESTS}.{request_id}"


def _redis() -> "Redis":
    return _client(settings.SAYSO_REDIS_URL)


@cache
def _client(url: str) -> "Redis":
    from redis import Redis

    return Redis.from_url(url, socket_timeout=2, socket_connect_timeout=1, retry=None)
