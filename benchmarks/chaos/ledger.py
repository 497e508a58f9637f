"""The outside service. It does every write that it is asked for, slowly, so that faults land in the middle of them."""

import random
import threading
import time
from collections import Counter

from tests.support.services import JsonServer

GRANTED_TIPS = 2
DELAY_SECONDS = 2


class Ledger(JsonServer):
    def __init__(self, seed):
        self.writes = Counter()
        """How often each `(operation, order)` took effect."""
        self.approved = set()
        """Each `(order, amount)` that a person has approved."""
        self.granted, self.to_undo = set(), set()
        """The orders whose first tip was approved with a grant, and those whose writes are meant to be undone."""
        self.unauthorised, self.too_early = [], []
        self.callers = Counter()
        """How many calls each process is waiting for."""
        self._shipped_at = {}
        self._keys, self._random, self._lock = set(), random.Random(seed), threading.Lock()
        super().__init__()

    def answer(self, path, body):
        operation, order = path[1:], body["order"]
        if operation == "was_paid":
            return 200, self.writes["pay", order] > 0
        with self._lock:
            self.callers[body["pid"]] += 1
        time.sleep(self._random.uniform(0, 0.1))
        with self._lock:
            if operation != "look" and body.get("key") not in self._keys:
                self.writes[operation, order] += 1
                self._keys |= {body["key"]} if "key" in body else set()
            if operation == "ship":
                self._shipped_at.setdefault(order, time.monotonic())
            if not self._is_authorised(operation, order, body):
                self.unauthorised.append((operation, body))
            if self._is_early(operation, order):
                self.too_early.append((operation, body))
        time.sleep(self._random.uniform(0, 0.8))
        with self._lock:
            self.callers[body["pid"]] -= 1
        return 200, "done"

    def granted_tips(self, order):
        """Count the tips that nobody approved by themselves."""
        return sum(self.writes[f"tip{number}", order] for number in (1, 2, 3))

    def _is_authorised(self, operation, order, body):
        if operation == "pay":
            return (order, body["amount"]) in self.approved
        if operation.startswith("tip"):
            return order in self.granted and self.granted_tips(order) <= GRANTED_TIPS
        if operation.endswith(".undo"):
            return order in self.to_undo and self.writes[operation.removesuffix(".undo"), order] > 0
        return operation != "erase"

    def _is_early(self, operation, order):
        """Check for a mail within its delay, which follows the shipping, or an undo before that of a newer write."""
        if operation == "mail":
            return time.monotonic() < self._shipped_at[order] + DELAY_SECONDS
        return operation == "reserve.undo" and self.writes["pay", order] > self.writes["pay.undo", order]
