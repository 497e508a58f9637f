"""The outside service. It does every write that it is asked for, slowly, so that faults land in the middle of them."""

import random
import threading
import time
from collections import Counter

from tests.support.services import JsonServer


class Ledger(JsonServer):
    def __init__(self, seed):
        self.writes = Counter()
        """How often each `(operation, order)` took effect."""
        self.granted = set()
        """Each `(order, amount)` that a person has approved."""
        self.unauthorised = []
        self._keys, self._random, self._lock = set(), random.Random(seed), threading.Lock()
        super().__init__()

    def answer(self, path, body):
        operation, order = path[1:], body["order"]
        if operation == "was_paid":
            return 200, self.writes["pay", order] > 0
        time.sleep(self._random.uniform(0, 0.1))
        with self._lock:
            if operation != "look" and body.get("key") not in self._keys:
                self.writes[operation, order] += 1
                self._keys |= {body["key"]} if "key" in body else set()
            if operation == "erase" or (operation == "pay" and (order, body["amount"]) not in self.granted):
                self.unauthorised.append((operation, body))
        time.sleep(self._random.uniform(0, 0.8))
        return 200, "done"
