"""Fills an installation with a run in every state, wait and pause, and says how each must end.

It also leaves what is stored outside the journals: an authenticator app, a retention period and a saved evaluation.
"""

import threading
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from unittest.mock import patch

from django.core.management import call_command

from approvals.audit import seals
from approvals.models import Approval, ApprovalState, Channel, Kind
from approvals.notifications import destinations
from console import database
from console.operations import erasure, retention
from evaluation.models import Evaluation
from evaluation.reports.saving import cases_of
from people.accounts import add_user
from people.models import Authenticator
from people.roles import COMMAND_LINE
from people.signin import totp
from people.tokens import add_token, revoke_token
from runs import holds
from runs.driver import drive
from runs.models import Run
from runs.redaction import patterns
from runs.states import Pause, State, Wait
from sayso import workflow
from tests.support.api import Api
from tests.support.engine import Crash, at
from tests.support.visiting import code_for

PASSWORD = "a throwaway password"
RECEIVER = "receiver.invalid"
PEOPLE = {
    "ada": (["admin"], []),
    "fay": (["approver"], ["finance"]),
    "fin": (["approver"], ["finance"]),
    "rae": (["requester"], []),
}
POLICIES = """
policies:
  - {name: small, when: args.amount < 10, tools: [pay], then: allow, limit: {sum: args.amount, max: 8, window: 24h}}
  - {name: huge, when: args.amount > 9000, tools: [pay], then: deny}
  - {name: hasty, when: args.amount == 11, tools: [pay], then: ask, timeout: 1m}
  - {name: slow, when: args.amount == 12, tools: [pay], then: allow, delay: 1h}
  - name: large
    when: args.amount > 500
    tools: [pay]
    then: ask
    approvers: [finance]
    quorum: 2
    escalate: [{after: 1m, to: [managers]}]
  - {name: routine, tools: [busy, fragile, declining, ship], then: allow}
"""
CASE = "{format: 1, agent: held, input: Go, results: [{tool: look, result: {}}], expect: {calls: [{tool: TOOL}]}}"
CASES = {"looks-once": CASE.replace("TOOL", "look"), "never-pays": CASE.replace("TOOL", "pay")}


class Scenario:
    def __init__(self, engine, agents):
        self.engine, self.agents, self.runs = engine, agents, {}
        for name, (roles, groups) in PEOPLE.items():
            add_user(COMMAND_LINE, name, roles=roles, groups=groups, password=PASSWORD if name == "ada" else None)
        add_user(COMMAND_LINE, "max", roles=["approver"], groups=["managers"])
        self.tokens = {name: add_token(COMMAND_LINE, name) for name in PEOPLE}
        self.revoked = add_token(COMMAND_LINE, "ada")
        revoke_token(COMMAND_LINE, self.revoked)
        self.webhook = destinations.add(COMMAND_LINE, Channel.WEBHOOK, f"http://{RECEIVER}/", events=["run.ended"])[1]
        patterns.add(COMMAND_LINE, r"\d{4}-\d{4}")
        engine.load(*agents, policies=POLICIES)

    def play(self):
        """Returns what a later version needs to know to check it."""
        extras = {"authenticator": self.authenticator(), "retention": self.retention(), "evaluation": self.evaluation()}
        Path("outage").touch()
        self.ended()
        self.paused()
        self.waiting()
        self.stuck()
        self.outside()
        self.under_way()
        Path("outage").unlink()
        self.engine.digest()
        self.check_nothing_is_left_out()
        ada = Api(self.tokens["ada"])
        for run in (run for run in self.runs.values() if run["ends"] != "erased"):
            steps = ada.items(f"/runs/{run['id']}/steps")
            run["steps"] = [[each["tool"], each["args"], each["result"]] for each in steps if each["state"] == "done"]
        people = {"password": PASSWORD, "tokens": self.tokens, "revoked": self.revoked}
        told = {"receiver": RECEIVER, "webhook_secret": self.webhook.secret, "seal": seals.seal(COMMAND_LINE).line}
        return people | told | extras | {"ledger": Path("ledger.txt").read_text(), "runs": self.runs}

    def authenticator(self):
        user = add_user(COMMAND_LINE, "tess", roles=["viewer"], password=PASSWORD)
        key = totp.for_app(user, sealed := totp.new_secret(user), "site")[0]
        used, unused, *_ = totp.add(user, sealed, code_for(key))
        totp.check(user, used, "127.0.0.1")
        Authenticator.objects.update(last_period=0)  # So that a code is new, whatever the clock of a later test says.
        return {"user": "tess", "key": key, "used_code": used, "unused_code": unused}

    def retention(self):
        """Set a period that one run will have outlived by the time that the installation is opened again."""
        retention.set_period(COMMAND_LINE, "held", 3600)
        run = self.start("outlived", "held", output="released", ends="erased")
        return {"agent": "held", "kept": "1 hour", "outlived": run}

    def evaluation(self):
        Path("cases").mkdir()
        for name, text in CASES.items():
            Path("cases", f"{name}.yaml").write_text(text)
        with patch.object(database, "open_database"), redirect_stdout(StringIO()), suppress(SystemExit):
            call_command("eval", "agents.py", "--cases=cases", "--jobs=1")  # It exits 1: one case fails.
        row = Evaluation.objects.get()
        [problem] = next(case for case in cases_of(row) if case["name"] == "never-pays")["problems"]
        return {"id": row.id, "shows": ["held passed 1 of 2 cases", *CASES, problem]}

    def ended(self):
        self.pay("allowed", 5)
        self.pay("denied", 9001, output="rejected")
        self.pay("expired", 11, output="rejected")
        self.decide(self.pay("approved"), "approve")
        self.decide(self.pay("edited"), "edit", args={"ref": "edited", "amount": 40, "pin": "••••••"})
        self.decide(self.pay("rejected", output="rejected"), "reject", reason="Not today.")
        self.decide(self.start("answered", "asking", output="that"), "answer", answer="that")
        self.decide(self.settle("settled", "first"), "approve")
        self.post(f"/runs/{self.pay('cancelled', ends='cancelled', output=None)}/cancel")
        self.call("failed", "declining")
        self.decide(erased := self.pay("erased", ends="erased"), "approve")
        erasure.erase(COMMAND_LINE, erased, "Ticket 1")

    def paused(self):
        self.post(f"/runs/{self.pay('operator', asks=1)}/pause")
        self.pay("budget", asks=1, budget={"steps": 1})
        self.start("loop", "circling", output="unstuck")
        changed = self.pay("code_changed")
        pay = self.engine.worker.catalog.agents["payout"].tools["pay"]  # Without it, the approval would be withdrawn.
        self.engine.load(workflow(name="payout")(lambda ctx: [ctx.sleep(1), ctx.call(pay)]))
        self.decide(changed, "approve")
        self.engine.load(*self.agents)
        self.pay("crash_loop", asks=1, work=False)
        for _ in range(4):
            self.engine.crash("before:tool")
        self.engine.work()

    def waiting(self):
        self.pay("delayed", 12)
        self.pay("approval", asks=1)
        self.decide(self.pay("quorum", 600, asks=1), "approve", by="fay")
        self.engine.after(seconds=61)
        self.decide(self.pay("raised", asks=1), "edit", args={"ref": "raised", "amount": 600, "pin": "••••••"})
        self.decide(self.pay("unknown", asks=1), "approve")
        self.start("question", "asking", output="this", asks=1)
        self.start("sleep", "sleeping", output=True)
        self.start("signal", "listening", output=["heard", "awaited", "early"])
        for key in ("heard", "early"):
            self.post("/signals", by="rae", agent="listening", key=key, data=key)
        self.start("file", "scanning", output="A scan")
        self.start("call_all", "paying_all", ["both", "together"], output=["paid both", "paid together"], asks=2)
        self.call("backoff", "busy")
        self.call("breaker", "fragile")
        self.settle("original", "second", asks=1)
        self.settle("duplicate", "second", output="paid original")
        self.start("children", "batch", ["one", "two"], output=["paid one", "paid two"], asks=2)
        first = self.start("model", "support", "model", asks=1)
        self.start("turn", "support", "turn", output="paid model, paid turn", asks=1, continues=first)
        fork = self.post(f"/runs/{self.runs['rejected']['id']}/fork", step=2)
        self.expect("fork", fork["id"], output="paid rejected", asks=1)
        holds.hold(COMMAND_LINE, "held")
        self.start("hold", "held", output="released")

    def stuck(self):
        """A write times out and hangs for good, so that its repeat waits for that attempt."""
        tool, entered = self.engine.worker.catalog.agents["calling"].tools["declining"], threading.Event()

        def hang(error):
            entered.set()
            threading.Event().wait()

        with patch.dict(tool.function.__globals__, fail_in_outage=hang), patch.object(tool, "timeout", 0.01):
            run = self.call("stuck", "declining")
            assert entered.wait(60)
        self.decide(run, "not_happened")

    def outside(self):
        def act(key, tool, **more):
            sent = {"agent": "outsider", "thread": "ticket", "key": key, "tool": tool, "args": {"ref": key}} | more
            return self.post("/actions", by="rae", messages=[{"role": "user", "content": "Hello"}], **sent)

        done = act("done", "ship", claim_key="mine")
        self.post(f"/actions/{done['id']}/result", by="rae", ok=True, result="shipped")
        actions = [
            act("claimed", "ship", claim_key="mine", timeout=86400),
            act("allowed", "ship"),
            act("asked", "wire"),
        ]
        self.expect("outside", done["run"], output="finished", asks=1)
        self.runs["outside"]["actions"] = [action["id"] for action in actions]
        idle = act("idle", "ship", thread="another")
        self.expect("idle", idle["run"], output="finished")
        self.runs["idle"]["actions"] = [idle["id"]]

    def under_way(self):
        """Two workers die, one just after a payment and one in a child that holds its `map`'s only slot."""
        running = self.pay("running", asks=1)
        self.post(f"/approvals/{Approval.objects.get(run=running).id}/decisions", decision="approve")
        self.drive(running)
        parent = self.start("slots", "batch", ["early", "late"], output=["paid early", "paid late"], asks=2, work=False)
        self.drive(parent)
        for child in Run.objects.filter(parent=parent).order_by("lineage"):
            self.drive(child.id)
        self.pay("over_the_limit", 5, asks=1, work=False)
        self.settle("repeated", "first", output="paid settled", work=False)

    def drive(self, run):
        """Until it waits, or else until its first tool has run."""

        def die():
            raise Crash

        with at("after:tool", die), suppress(Crash):
            drive(self.engine.worker, run)

    def check_nothing_is_left_out(self):
        there = {"state": set(State), "reason": {*Wait, *Pause}}
        absent = [wanted - set(Run.objects.values_list(name, flat=True)) for name, wanted in there.items()]
        absent.append(set(Kind) - set(Approval.objects.filter(state="pending").values_list("kind", flat=True)))
        absent.append(set(ApprovalState) - set(Approval.objects.values_list("state", flat=True)))
        assert not any(absent), f"The scenario has no example of {absent}."

    def pay(self, name, amount=50, **more):
        return self.start(name, "payout", {"ref": name, "amount": amount}, **more)

    def call(self, name, tool, **more):
        return self.start(name, "calling", {"tool": tool, "args": {"ref": name}}, **more)

    def settle(self, name, invoice, **more):
        return self.start(name, "calling", {"tool": "settle", "args": {"ref": name, "invoice": invoice}}, **more)

    def start(self, name, agent, input="Go.", *, work=True, budget=None, continues=None, **ending):
        options = {"labels": {"case": name}, "context": {"customer": "c-1"}, "budget": budget, "continues": continues}
        run = self.post("/runs", by="rae", agent=agent, input=input, **options)["id"]
        self.expect(name, run, **{"output": f"paid {name}"} | ending)
        if work:
            self.engine.work()
        return run

    def expect(self, name, run, *, output, ends="completed", asks=0):
        """`asks` is how many approvals will still have to be answered, in it and its children."""
        self.runs[name] = {"id": run, "ends": ends, "output": output, "asks": asks}

    def decide(self, run, decision, **answer):
        approval = Approval.objects.get(run=run, state="pending")
        self.post(f"/approvals/{approval.id}/decisions", decision=decision, **answer)
        self.engine.work()

    def post(self, path, by="ada", **body):
        response = Api(self.tokens[by]).post(path, body)
        assert response.status_code < 300, response.content
        return response.json()
