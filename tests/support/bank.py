"""The outside service that served agents call. Its ledger, not Sayso's journal, says what really happened."""

import threading

from tests.support.services import JsonServer, wait_for


class Bank(JsonServer):
    def __init__(self):
        self.ledger = []
        self.callers = {}
        self._stalls = {}
        super().__init__()

    def answer(self, path, body):
        call = f"{path[1:]} {body['ref']}"
        self.callers[call] = body["pid"]
        self.ledger.append(call)
        if call in self._stalls:
            self._stalls[call].wait(170)
        return 200, f"{call} done"

    def stall(self, call):
        """The call takes effect, but is not answered until the event that this returns is set."""
        return self._stalls.setdefault(call, threading.Event())

    def await_call(self, call):
        """Returns the id of the process that made it."""
        wait_for(lambda: call in self.ledger, call)
        return self.callers[call]

    def __exit__(self, *error):
        for stall in self._stalls.values():
            stall.set()
        super().__exit__(*error)
