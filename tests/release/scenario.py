"""Fills an installation with a run in every state, wait and pause, and says how each must end.

It also leaves what is stored outside the journals, such as a passkey, an absence, a schedule and a saved evaluation.
"""

import threading
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from unittest.mock import patch

from django.apps import apps
from django.core.management import call_command

from approvals.answering import signing
from approvals.answering.deciding import Answer, decide
from approvals.audit import seals
from approvals.models import Approval, ApprovalState, Channel, Kind, SlackAccount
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
from runs import clock, holds
from runs.driver import drive
from runs.journal import Journal, Type
from runs.models import Event, Run
from runs.redaction import patterns
from runs.schedules.sweeper import ScheduleSweeper
from runs.states import Pause, State, Wait
from sayso import workflow
from tests.support.api import Api
from tests.support.engine import Crash, at
from tests.support.passkeys import PARTY, give_passkey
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
  - {name: repeated, when: args.amount == 13, tools: [pay], then: ask, grants: {calls: 5, time: 12h}}
  - {name: signed, when: args.amount == 14, tools: [pay], then: ask, confirm: passkey}
  - name: large
    when: args.amount > 500
    tools: [pay]
    then: ask
    approvers: [finance]
    quorum: 2
    escalate: [{after: 1m, to: [managers]}]
  - {name: routine, tools: [busy, fragile, declining, ship, book], then: allow}
"""
CASE = "{format: 1, agent: held, input: Go, results: [{tool: look, result: {}}], expect: {calls: [{tool: TOOL}]}}"
CASES = {"looks-once": CASE.replace("TOOL", "look"), "never-pays": CASE.replace("TOOL", "pay")}

EXTRAS = ("authenticator", "passkey", "absence", "schedule", "chat", "retention", "evaluation")
"""Each is a method here, which stores it, and has a check in `resuming`."""
LEFT_EMPTY = {
    *("Draft", "Delivery", "SlackMessage", "SlackClick", "Attempts", "FailedSignIns", "Submission", "VerifyJob"),
    "Listing",  # It is fetched again.
    "Attachment",  # Only 0.1.0 wrote it.
}
"""The tables that need no stored example. What the first ones hold is soon over."""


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
        extras = {name: getattr(self, name)() for name in EXTRAS}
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

    def passkey(self):
        user = add_user(COMMAND_LINE, "pia", roles=["approver"])
        SlackAccount.objects.create(user=user, workspace="T1", member="U1", name="Pia")
        device = give_passkey("pia")
        self.pay("signed", 14)
        [detail], pia = self.engine.pending(), user.as_actor()
        asked = signing.Request(pia, detail, Journal(detail.approval.run).opened(detail.approval.seq), None, None)
        signature = signing.PasskeyAnswer(PARTY, device.get(asked.options(PARTY)))
        decide(pia, detail.approval.id, Answer("approve", passkey=signature))
        self.engine.work()
        number = device.key.private_numbers().private_value
        return {"number": hex(number), "id": device.id.hex(), "handle": device.handle, "count": device.count}

    def absence(self):
        add_user(COMMAND_LINE, "sam", roles=["approver"])
        token, until = add_token(COMMAND_LINE, "sam"), clock.after(7 * 86400).isoformat()
        assert Api(self.tokens["fin"]).send("put", "/me/away", {"stand_in": "sam", "until": until}).status_code == 200
        self.decide(run := self.pay("stood_in", 600), "approve", by="fay")
        approval = Approval.objects.get(run=run).id
        assert Api(token).post(f"/approvals/{approval}/decisions", {"decision": "approve"}).status_code < 300
        self.engine.work()
        return {"approval": approval, "stand_in": "sam", "absent": "fin"}

    def schedule(self):
        """Leave a team's schedule paused, with one run."""
        ScheduleSweeper(self.engine.worker).sweep()
        [schedule] = Api(self.tokens["ada"]).items("/schedules")
        self.expect("tick", run := self.post(f"/schedules/{schedule['id']}/run")["id"], output="Monday")
        self.post(f"/schedules/{schedule['id']}/pause")
        self.engine.work()
        add_user(COMMAND_LINE, "val", roles=["viewer"])
        return {"id": schedule["id"], "run": run, "outsider": add_token(COMMAND_LINE, "val")}

    def chat(self):
        token = self.post("/chat-tokens", by="rae", agent="support", seconds=86400)
        run = Api(token["token"]).post("/runs", {"input": "chatting"}).json()["id"]
        self.expect("chatting", run, output="paid chatting", asks=1)
        self.engine.work()
        return {"token": token["token"], "expires_at": token["expires_at"], "run": run}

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
        self.settle("shared", "first", output="paid settled")
        self.post(f"/runs/{self.pay('cancelled', ends='cancelled', output=None)}/cancel")
        self.decide(self.pay("sent_back", output="rejected"), "revise", reason="Less, please.")
        self.decide(self.start("typed", "sizing", output=3), "answer", answer=3)
        self.start("dozed", "dozing", output="spared")
        self.engine.after(seconds=31)
        family = self.start("family", "batch", ["child"], output=["paid child"])
        self.decide(Run.objects.get(parent=family).id, "approve")
        self.decide(first := self.start("tainted", "support", "tainted"), "approve")
        output = "paid tainted, paid heir"
        self.decide(self.start("heir", "support", "heir", output=output, continues=first), "approve")
        self.undo("regretted", decided=True)
        self.start("rebooked", "booking", "rebooked", continues=self.runs["regretted"]["id"])
        self.start("refused", "refusing", output="answered")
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
        self.engine.load(workflow(name="calling")(lambda ctx: ctx.call(pay, ref="outdated", amount=50)))
        replaced = self.start(
            "replaced", "calling", {"tool": "settle", "args": {"ref": "replaced", "invoice": "third"}}, asks=1
        )
        self.engine.load(*self.agents)
        self.decide(replaced, "approve")
        self.post(f"/runs/{replaced}/resume", afresh=True)
        self.engine.work()
        self.pay("crash_loop", asks=1, work=False)
        for _ in range(4):
            self.engine.crash("before:tool")
        self.engine.work()

    def waiting(self):
        self.pay("delayed", 12)
        commented = Approval.objects.get(run=self.pay("approval", asks=1))
        self.post(f"/approvals/{commented.id}/comments", text="Is this due yet?")
        self.decide(self.pay("quorum", 600, asks=1), "approve", by="fay")
        self.engine.after(seconds=61)
        self.decide(self.pay("raised", asks=1), "edit", args={"ref": "raised", "amount": 600, "pin": "••••••"})
        self.decide(self.pay("unknown", asks=1), "approve")
        self.start("question", "asking", output="this", asks=1)
        self.start("sleep", "sleeping", output=True)
        self.start("signal", "listening", output=["heard", "awaited", "early"])
        for key in ("heard", "early"):
            self.post("/signals", by="rae", agent="listening", key=key, data=key)
        self.start("workspace", "noting", output="A note")
        self.grants()
        self.undo("booked", decided=False)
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

    def undo(self, name, *, decided):
        booked = self.start(name, "booking", name)
        undo, undone = self.post(f"/runs/{booked}/undo")["id"], [{"step": "1", "tool": "book"}]
        self.expect(f"un{name}", undo, output={"undone": undone, "kept": []}, asks=int(not decided))
        self.runs[f"un{name}"]["besides"] = f"paid un{name}"
        self.engine.work()
        if decided:
            self.decide(undo, "approve")

    def grants(self):
        """One grant will cover its run's last payment, and another has been revoked."""
        for refs, asks in ((["granted", "covered", "later"], 0), (["revoked", "uncovered"], 1)):
            run = self.start(refs[0], "paying_each", refs, output=[f"paid {ref}" for ref in refs], asks=asks)
            self.decide(run, "approve", grant={"calls": 2, "seconds": 12 * 3600})
        ada = Api(self.tokens["ada"])
        assert ada.send("delete", f"/grants/{ada.items('/grants')[0]['id']}").status_code < 300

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
        ours = [
            model
            for model in apps.get_models()
            if model._meta.app_label in ("people", "runs", "approvals", "evaluation")
        ]
        absent.append({model.__name__ for model in ours if not model.objects.exists()} - LEFT_EMPTY)
        absent.append(set(Type) - set(Event.objects.values_list("type", flat=True)) - {Type.LATE})  # It needs a race.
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
