"""Takes a stored installation to the end of all its runs, with nothing but `sayso` commands, the API and the pages."""

import html
import re
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from standardwebhooks import Webhook

from tests.release.scenario import EXTRAS
from tests.support.caller import Caller
from tests.support.passkeys import Device, at_localhost
from tests.support.receivers import Receiver
from tests.support.services import wait_for
from tests.support.visiting import code_for

SOON, YEARS_LATER = timedelta(hours=2), timedelta(days=3650)
"""After every sleep and backoff but before any deadline or key window ends, and after those too."""
SURROUNDED = """
# The stored agents, on a chosen date, and with the stored webhook's host on loopback.
import socket
from datetime import UTC, datetime

from agents import *
from runs import clock

clock.shift = datetime.fromisoformat("{now}") - datetime.now(UTC)
resolve = socket.getaddrinfo
socket.getaddrinfo = lambda host, port, *rest, **options: resolve(
    *(("127.0.0.1", {port}) if host == "{host}" else (host, port)), *rest, **options
)
"""


def sign_in(site, name, password):
    browser = httpx.Client(base_url=site.url, trust_env=False, timeout=60)
    assert send_form(browser, "/accounts/login/", login=name, password=password).is_redirect
    return browser


def send_form(browser, path, **fields):
    browser.get(path)
    return browser.post(path, data={"csrfmiddlewaretoken": browser.cookies["sayso_csrf"], **fields})


class Resumed:
    def __init__(self, site, snapshot, after):
        self.site, self.facts, self.asked = site, snapshot.facts, {}
        self.runs = {name: run for name, run in self.facts["runs"].items() if run["ends"] != "erased"}
        self.erased = {run["id"] for run in self.facts["runs"].values() if run["ends"] == "erased"}
        self.people = {name: Caller(site.api(token)) for name, token in self.facts["tokens"].items()}
        self.ada = self.people["ada"]
        snapshot.install(site)
        site.sayso("migrate")
        site.sayso("release", "held")
        with closing(Receiver()) as receiver:
            now, port = datetime.fromisoformat(self.facts["stored_at"]) + after, httpx.URL(receiver.url).port
            self.now = now
            surrounded = SURROUNDED.format(now=now, host=self.facts["receiver"], port=port)
            (site.folder / "surrounded.py").write_text(surrounded)
            self.server = site.launch("serve", "surrounded.py", SAYSO_LEASE_SECONDS="60")
            wait_for(self._is_finished, "every stored run to end", timeout=150)
            self.webhook = wait_for(lambda: receiver.requests, "a webhook")[0]
        self.ended = {run["id"]: run for run in self.ada.every("/runs")}

    @property
    def ledger(self):
        return (self.site.folder / "ledger.txt").read_text().split()

    def check_the_record(self):
        """What holds however late it is."""
        assert [ref for ref, times in Counter(self.ledger).items() if times > 1] == []
        assert {name: self.ended[run["id"]]["state"] for name, run in self.runs.items()} == self._expected("ends")
        assert self.site.sayso("audit", "verify", "--seal", self.facts["seal"]).startswith("Intact")
        told = Webhook(self.facts["webhook_secret"]).verify(self.webhook.raw, self.webhook.headers)
        assert told["run"] in {*self.ended, *self.erased}
        assert self.site.api(self.facts["revoked"]).get("/runs").status_code == 401
        assert self.ada.client.get(f"/runs/{self.facts['runs']['erased']['id']}/steps").status_code == 410
        for name in EXTRAS:
            if name in self.facts:  # 0.1.0 stored none of them.
                getattr(self, f"_check_{name}")(**self.facts[name])
        assert "Traceback" not in self.server.log.read_text()

    def check_the_endings(self):
        """What holds while no deadline has passed."""
        assert {name: self.ended[run["id"]]["output"] for name, run in self.runs.items()} == self._expected("output")
        asked = Counter(self.ended[run]["parent"] or run for run in self.asked.values())
        assert {name: asked[run["id"]] for name, run in self.runs.items()} == self._expected("asks")
        outputs = [(run["output"], run.get("besides")) for run in self.facts["runs"].values()]
        assert set(self.ledger) == set(re.findall(r"paid (\w+)", str(outputs)))

    def check_what_is_shown(self):
        for name, run in self.runs.items():
            steps = [
                [step["tool"], step["args"], step["result"]] for step in self.ada.every(f"/runs/{run['id']}/steps")
            ]
            assert [step for step in run["steps"] if step not in steps] == [], name
        approvals = self.ada.every("/approvals")
        pages = ["/", "/audit/", "/policies/", "/runs/", *(f"/runs/{run}/" for run in self.ended)]
        pages += {(each["kind"], each["state"]): f"/approvals/{each['id']}/" for each in approvals}.values()
        with closing(sign_in(self.site, "ada", self.facts["password"])) as browser:
            shown = {page: browser.get(page) for page in pages}
            billed = next(each for each in approvals if each["run"] == self.runs["approved"]["id"])
            links = re.findall(r'href="(/approvals/\w+/files?/[^"]+)"', browser.get(f"/approvals/{billed['id']}/").text)
            assert {browser.get(link).content for link in links} == {b"A bill"}
        assert {page for page, answer in shown.items() if not answer.is_success} <= {
            f"/runs/{run}/" for run in self.erased
        }
        assert "Pay approved" in shown[f"/runs/{self.runs['approved']['id']}/"].text

    def _check_authenticator(self, user, key, used_code, unused_code):
        def lets_in(code):
            with closing(sign_in(self.site, user, self.facts["password"])) as browser:
                assert not browser.get("/accounts/").is_success, "The password alone was enough."
                send_form(browser, "/accounts/code/", code=code)
                return browser.get("/accounts/").is_success

        assert [lets_in(code_for(key)), lets_in(used_code), lets_in(unused_code)] == [True, False, True]

    def _check_passkey(self, number, id, handle, count):
        device = Device(origin=at_localhost(self.site.url))
        device.key = ec.derive_private_key(int(number, 16), ec.SECP256R1())
        device.id, device.handle, device.count = bytes.fromhex(id), handle, count
        with httpx.Client(base_url=device.origin, trust_env=False, timeout=60) as browser:
            browser.get("/accounts/login/")
            send_form(
                browser, "/accounts/login/", credential=device.get(browser.get("/accounts/login/challenge/").json())
            )
            assert browser.get("/accounts/").is_success
        (self.site.folder / "key.pem").write_text(self.site.sayso("audit", "key"))
        self.site.sayso("audit", "export", "-o", "export.jsonl")
        assert "passkey signature fits: 1." in self.site.sayso("audit", "check", "export.jsonl", "--key", "key.pem")

    def _check_absence(self, approval, stand_in, absent):
        votes = self.ada.get(f"/approvals/{approval}")["decisions"]
        assert (votes[-1]["user"], votes[-1]["for_user"]) == (stand_in, absent)

    def _check_schedule(self, id, run, outsider):
        [schedule] = self.ada.every("/schedules")
        assert (schedule["id"], schedule["paused"]) == (id, True)
        assert [tick["run"] for tick in self.ada.every(f"/schedules/{id}/ticks")] == [run]
        assert self.site.api(outsider).get(f"/runs/{run}").status_code == 404, "It is no longer its team's alone."

    def _check_chat(self, token, expires_at, run):
        is_live = self.now < datetime.fromisoformat(expires_at)
        assert self.site.api(token).get(f"/runs/{run}").status_code == (200 if is_live else 401)

    def _check_retention(self, agent, kept, outlived):
        assert re.search(rf"(?m)^{agent} +{kept}$", self.site.sayso("retention", "list"))
        steps = f"/runs/{outlived}/steps"
        wait_for(lambda: self.ada.client.get(steps).status_code == 410, "the server to erase what has been outlived")

    def _check_evaluation(self, id, shows):
        with closing(sign_in(self.site, "ada", self.facts["password"])) as browser:
            page = html.unescape(browser.get(f"/evaluation/{id}/").text)
        assert [text for text in shows if text not in page] == []

    def _expected(self, what):
        return {name: run[what] for name, run in self.runs.items()}

    def _is_finished(self):
        """Does whatever is wanted of a person or an outside agent."""
        pending = self.ada.every("/approvals", state="pending")
        for approval in pending:
            self._answer(approval)
        open_runs = [run for run in self.ada.every("/runs") if run["state"] not in ("completed", "cancelled")]
        actions = {run["id"]: run.get("actions") for run in self.runs.values()}
        for run in open_runs:
            if run["state"] in ("paused", "failed"):
                self._send("ada", f"/runs/{run['id']}/resume", budget={"steps": 100}, note="Go on.")
            elif (run["waiting_on"] or {}).get("kind") == "signal":
                self._send("rae", "/signals", agent=run["agent"], key="awaited", data="awaited")
            elif actions.get(run["id"]) and all([self._act(action) for action in actions[run["id"]]]):  # noqa: C419
                self._send("rae", f"/runs/{run['id']}/finish", output="finished")
        return not (pending or open_runs)

    def _answer(self, approval):
        ref = approval["args"].get("ref")
        answers = {
            "action": {"decision": "approve"},
            "question": {"decision": "answer", "answer": "this"},
            "outcome": {"decision": "happened", "result": f"paid {ref}"},
        }
        self.asked[approval["id"]] = approval["run"]
        voters = {"fay", "fin"} - {each["user"] for each in approval["decisions"]} if approval["approvers"] else {"ada"}
        self._send(min(voters), f"/approvals/{approval['id']}/decisions", **answers[approval["kind"]])

    def _act(self, action):
        state = self.people["rae"].get(f"/actions/{action}")["state"]
        if state == "allowed":
            self._send("rae", f"/actions/{action}/claim", claim_key="mine")
        elif state == "claimed":
            self._send("rae", f"/actions/{action}/result", ok=True, result="shipped")
        return state in ("done", "denied", "withdrawn")

    def _send(self, who, path, **body):
        """A conflict means that a deadline or a worker came first, and the next round sees what is left to do."""
        answer = self.people[who].client.post(path, json=body)
        assert answer.is_success or answer.status_code == 409, answer.text
