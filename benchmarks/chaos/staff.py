"""The people around Sayso: one starts runs, and one decides, grants, stops, undoes, settles and resumes."""

import random
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime

import httpx

from benchmarks.chaos.ledger import GRANTED_TIPS

EDITED_AMOUNT = 60


class Staff:
    def __init__(self, ada, ledger, *, runs, seed, lease):
        self.client, self.ledger = ada.client, ledger
        self.choices = random.Random(seed).choices(["approve", "edit", "reject"], [7, 1, 2], k=runs)
        self.started = {}
        """The order of each run that Sayso acknowledged."""
        self.may_start = threading.Semaphore(0)
        self.done, self.resumed = Counter(), defaultdict(set)
        self.tried_to_stop, self.stopped = set(), set()
        """The orders whose mail they asked to stop, and those of which Sayso then said that it was stopped."""
        self._undo_asked_at = {}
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
            pending = self._list("/approvals", state="pending")
            for approval in pending:
                body = self._decision(approval, pending) if approval["kind"] == "action" else self._outcome(approval)
                if body and self._send("POST", f"/approvals/{approval['id']}/decisions", json=body):
                    self.done[body["decision"]] += 1
            for run in self._list("/runs", state="paused"):
                if run["reason"] in ("crash_loop", "code_changed") and self._send("POST", f"/runs/{run['id']}/resume"):
                    self.resumed[run["reason"]].add(run["id"])
            self._stop_mails()
            self._ask_for_undos()

    def _stop_mails(self):
        """Stop a third of the mails in a window that is long, and a third just as a short one ends."""
        for call in self._list("/delayed-calls"):
            order, left = call["args"]["order"], datetime.fromisoformat(call["until"]).timestamp() - time.time()
            if order % 3 == 2 or (order % 3 == 1 and left < 0.2):
                self.tried_to_stop.add(order)
                if self._send("POST", f"/runs/{call['run']}/steps/{call['step']}/stop"):
                    self.stopped.add(order)

    def yet_to_undo(self):
        """Return the runs that an operator undoes, with their orders, until the ledger shows that it is done."""
        wanted = {run: order for run, order in list(self.started.items()) if order % 4 == 3}
        return {run: order for run, order in wanted.items() if not self.ledger.writes["reserve.undo", order]}

    def _ask_for_undos(self):
        """Ask every second, whatever the answer and with no idempotency key, as an impatient operator would."""
        for run, order in self.yet_to_undo().items():
            if self.ledger.writes["ship", order] and time.monotonic() > self._undo_asked_at.get(run, 0) + 1:
                self._undo_asked_at[run] = time.monotonic()
                self.ledger.to_undo.add(order)
                self._send("POST", f"/runs/{run}/undo")

    def _tip(self, approval, pending):
        order = approval["args"]["order"]
        if approval["args"]["number"] == 0:
            self.ledger.granted.add(order)
            return {"decision": "approve", "grant": {"calls": GRANTED_TIPS, "same": ["order"]}}
        awaits_grant = any(each["args"] == {"order": order, "number": 0} for each in pending)
        return None if awaits_grant else {"decision": "reject", "reason": "That is enough."}

    def _decision(self, approval, pending):
        if approval["tool"] == "tip":
            return self._tip(approval, pending)
        order = approval["args"]["order"]
        choice = self.choices[order]
        if choice == "reject":
            self.ledger.to_undo.add(order)
            return {"decision": choice, "reason": "Not this one."}
        args = approval["args"] | ({"amount": EDITED_AMOUNT} if choice == "edit" else {})
        self.ledger.approved.add((order, args["amount"]))
        return {"decision": "approve"} if args == approval["args"] else {"decision": "edit", "args": args}

    def _outcome(self, approval):
        waited = time.monotonic() - self._first_seen.setdefault(approval["id"], time.monotonic())
        operation = f"tip{approval['args']['number']}" if approval["tool"] == "tip" else approval["tool"]
        if self.ledger.writes[operation, approval["args"]["order"]]:
            return {"decision": "happened", "result": "done"}
        return {"decision": "not_happened"} if waited > self._patience else None

    def _list(self, path, **query):
        return (self._send("GET", path, params={**query, "limit": 200}) or {"items": []})["items"]

    def _send(self, method, path, **options):
        """The answer, or None if there was none or it was a refusal."""
        with suppress(httpx.TransportError):
            response = self.client.request(method, path, **options)
            if response.is_success:
                return response.json()
        return None
