"""The people around Sayso: one starts runs, and one decides, settles unknown outcomes and resumes paused runs."""

import random
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress

import httpx

EDITED_AMOUNT = 60


class Staff:
    def __init__(self, ada, ledger, *, runs, seed, lease):
        self.client, self.ledger = ada.client, ledger
        self.choices = random.Random(seed).choices(["approve", "edit", "reject"], [7, 1, 2], k=runs)
        self.started = {}
        """The order of each run that Sayso acknowledged."""
        self.may_start = threading.Semaphore(0)
        self.done, self.resumed = Counter(), defaultdict(set)
        self.stopping = threading.Event()
        # As the page warns, an attempt may land until its timeout has passed.
        self._patience, self._first_seen = 2 * lease, {}
        self.threads = [threading.Thread(target=job, daemon=True) for job in (self._start_runs, self._attend)]
        for thread in self.threads:
            thread.start()

    def _start_runs(self):
        for order in range(len(self.choices)):
            self.may_start.acquire()
            body, key = {"agent": "fulfil", "input": order}, {"Idempotency-Key": str(order)}
            while not (run := self._send("POST", "/runs", json=body, headers=key)):
                if self.stopping.wait(0.2):
                    return
            self.started[run["id"]] = order

    def _attend(self):
        while not self.stopping.wait(0.2):
            for approval in self._list("/approvals", "pending"):
                body = self._decision(approval) if approval["kind"] == "action" else self._outcome(approval)
                if body and self._send("POST", f"/approvals/{approval['id']}/decisions", json=body):
                    self.done[body["decision"]] += 1
            for run in self._list("/runs", "paused"):
                if run["reason"] in ("crash_loop", "code_changed") and self._send("POST", f"/runs/{run['id']}/resume"):
                    self.resumed[run["reason"]].add(run["id"])

    def _decision(self, approval):
        order = approval["args"]["order"]
        choice = self.choices[order]
        if choice == "reject":
            return {"decision": choice, "reason": "Not this one."}
        args = approval["args"] | ({"amount": EDITED_AMOUNT} if choice == "edit" else {})
        self.ledger.granted.add((order, args["amount"]))
        return {"decision": "approve"} if args == approval["args"] else {"decision": "edit", "args": args}

    def _outcome(self, approval):
        waited = time.monotonic() - self._first_seen.setdefault(approval["id"], time.monotonic())
        if self.ledger.writes[approval["tool"], approval["args"]["order"]]:
            return {"decision": "happened", "result": "done"}
        return {"decision": "not_happened"} if waited > self._patience else None

    def _list(self, path, state):
        return (self._send("GET", path, params={"state": state, "limit": 200}) or {"items": []})["items"]

    def _send(self, method, path, **options):
        """The answer, or None if there was none or it was a refusal."""
        with suppress(httpx.TransportError):
            response = self.client.request(method, path, **options)
            if response.is_success:
                return response.json()
        return None
