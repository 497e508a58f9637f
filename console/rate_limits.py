"""Counts each caller's requests in this process's memory, so that counting costs no query.

A token or a sign-in has an allowance of its own once it has proved good. All else counts against the address that it
comes from, so made-up tokens gain nothing and cannot use up the allowance of a good one.
"""

import hashlib
import math
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from django.http import HttpRequest

from people.credentials import bearer_in, session_key_in
from people.signin.sessions import client_address
from people.signin.throttling import network

MAX_CALLERS = 20_000
_PROOF = "sayso.proof"


class RateLimiter:
    """A token bucket for each caller."""

    def __init__(self, per_minute: int, now: Callable[[], float] = time.monotonic) -> None:
        self.per_minute, self._now = per_minute, now
        self._left: OrderedDict[str, tuple[float, float]] = OrderedDict()
        self._proved: set[str] = set()

    def admit(self, scope: Any) -> int:
        """Return 0 if the request may go on, and otherwise the seconds until one may. Called only on the event loop."""
        if not self.per_minute:
            return 0
        while self._proved:
            self._spend(self._proved.pop(), 0)
        if credential := _credential(scope):
            if credential in self._left:
                return self._spend(credential, 1)
            scope[_PROOF] = lambda: self._proved.add(credential)
        return self._spend(f"from {network(_address(scope))}", 1)

    def _spend(self, caller: str, cost: int) -> int:
        now, per_second = self._now(), self.per_minute / 60
        left, then = self._left.pop(caller, (self.per_minute, now))
        left = min(self.per_minute, left + (now - then) * per_second)
        self._left[caller] = (left - cost if left >= cost else left, now)
        if len(self._left) > MAX_CALLERS:
            self._left.popitem(last=False)
        return max(0, math.ceil((cost - left) / per_second))


def vouch_for(request: HttpRequest) -> None:
    """Note that the request's token or sign-in is good, which gives it an allowance of its own."""
    if proof := getattr(request, "scope", {}).get(_PROOF):
        proof()


def _address(scope: Any) -> str:
    request = HttpRequest()
    request.META["REMOTE_ADDR"] = (scope.get("client") or [""])[0]
    forwarded = [value.decode("latin-1") for name, value in scope["headers"] if name == b"x-forwarded-for"]
    request.META["HTTP_X_FORWARDED_FOR"] = ",".join(forwarded)
    return client_address(request)


def _credential(scope: Any) -> str:
    secret = bearer_in(scope) if scope["path"].startswith("/api/") else session_key_in(scope)
    return secret and hashlib.sha256(secret.encode()).hexdigest()
