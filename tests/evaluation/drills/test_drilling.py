import json
import sys
from io import StringIO
from types import SimpleNamespace

import pytest
from django.core.management import call_command

from approvals import gate
from sayso.exceptions import Invalid

AGENTS = """
from pathlib import Path
from sayso import Agent, Retry, Tool, ToolError, tool, workflow

def touch(*args):
    Path(__file__).with_name("touched").touch()

@tool(effect="read", max_age=3600)
def balance() -> str:
    touch()

@tool
def pay(amount: int) -> dict:
    touch()

@tool
def mail() -> dict:
    touch()

pay.preview(touch), pay.reconcile(touch), pay.verify(touch), pay.redact(lambda result: touch())
ship = Tool.http(name="ship", schema={}, url="http://127.0.0.1:1", signing_key="k" * 16, effect="idempotent")
clerk = Agent("clerk", model="openai:gpt-4.1", tools=[balance, pay], retry=Retry(attempts=2))

@workflow
def eager(ctx):
    try:
        ctx.call(mail)
    except ToolError:
        ctx.call(mail)

@workflow
def shipper(ctx):
    ctx.call(ship)
"""
CLERK = """
agent: clerk
input: Pay what is due.
results: [{tool: balance, result: 40 is due}, {tool: pay, result: {paid: 40}}]
replies: [{calls: {tool: balance}}, {calls: {tool: pay, args: {amount: 40}}}, Paid.]
expect: {calls: [{tool: pay, args: {amount: 40}}]}
"""
EAGER = "{agent: eager, input: null, results: [{tool: mail, result: {}}], expect: {calls: [mail]}}"
SHIPPER = "{agent: shipper, input: null, results: [{tool: ship, result: {}}], expect: {calls: [ship]}}"


@pytest.fixture
def drill(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (agents := tmp_path / "drilled.py").write_text(AGENTS)

    def run(cases, *options):
        (tmp_path / "case.yaml").write_text(cases)
        out, code, file = StringIO(), 0, tmp_path / "report.json"
        try:
            call_command("drill", agents, f"--cases={tmp_path}", "--recorded", f"--json={file}", *options, stdout=out)
        except SystemExit as exit:
            code = exit.code
        assert not (tmp_path / "touched").exists()
        report = json.loads(file.read_text())
        by = {each["fault"]: SimpleNamespace(**each) for case in report["cases"] for each in case["outcomes"]}
        advice = [(each["tool"], each["add"]) for each in report["advice"]]
        return SimpleNamespace(code=code, text=out.getvalue(), by=by, advice=advice)

    return run


@pytest.mark.full
def test_a_drill_signs_what_must_be_signed(drill, tmp_path_factory):
    file = tmp_path_factory.mktemp("policies") / "policies.yaml"
    file.write_text("policies: [{name: signed, tools: [pay], then: ask, confirm: passkey}]")
    again = drill(CLERK, f"--policies={file}").by["the approver of pay loses the role before it runs"]
    assert (again.finished, again.person) == (True, ["approve pay again"])


def test_a_model_agent_meets_every_fault_and_no_real_tool_or_hook(drill):
    report = drill(CLERK)
    gave_up = (False, ["take the task over (nothing took effect)"])
    eventful = {fault: (each.finished, each.person) for fault, each in report.by.items() if each.person}
    assert eventful == {
        "pay stays down": gave_up,
        "openai:gpt-4.1 stays down, after a write": (True, ["resume the failed run"]),
        "the approval of pay expires": gave_up,
        "the requester is disabled while pay waits": gave_up,
        "the approver of pay loses the role before it runs": (True, ["approve pay again"]),
        "a policy comes to deny pay while it waits": gave_up,
    }
    assert [fault for fault, each in report.by.items() if each.kind == "crash"] == [
        "crash at step 1, after the model's reply",
        "crash at step 2, after balance",
        "crash at step 3, after the model's reply",
        "crash at step 4, on asking about pay",
        "crash at step 4, in pay, before it takes effect",
        "crash at step 4, in pay, after it takes effect",
        "crash at step 4, after pay",
        "crash at step 5, after the model's reply",
    ]
    assert all(each.struck for each in report.by.values())
    for fault in ("balance returns rubbish", "balance finds nothing", "balance returns stale data"):
        assert report.by[fault].went_on_to == ["pay"]
    assert "old by then" in report.by["balance returns stale data"].notes[0]
    assert (report.code, report.advice) == (0, [])
    assert "crash at 8 harmless points" in report.text


def test_a_repeated_effect_fails_the_drill_and_its_tool_is_named(drill):
    report = drill(EAGER, "--fault", "Rubbish, slow")
    assert report.by["mail returns rubbish"].repeated == ["mail"]
    slow = report.by["mail outlasts its timeout"]
    assert (slow.finished, slow.repeated, slow.person) == (True, [], ["find out whether mail happened"])
    assert report.advice == [("mail", "reconcile"), ("mail", "idempotency key"), ("mail", "business key")]
    assert (report.code, "YES: mail" in report.text) == (1, True)


def test_an_idempotent_tool_needs_nobody_under_the_given_policies(drill, tmp_path):
    (policies := tmp_path / "policies.txt").write_text("policies: [{name: all, then: allow}]")
    report = drill(SHIPPER, "--fault=slow,crash,expiry", "--fault=down", f"--policies={policies}")
    assert {fault: each.person for fault, each in report.by.items() if each.person} == {
        "ship stays down": ["resume the failed run"]
    }
    assert (report.code, len(report.by), report.advice) == (0, 6, [])


def test_an_engine_that_skipped_the_recheck_would_be_caught(drill, monkeypatch):
    monkeypatch.setattr(gate, "why_insufficient", lambda proposal, *_: None if proposal.step.consent else "")
    report = drill(EAGER, "--fault=permission")
    assert [fault for fault, each in report.by.items() if each.unauthorised] == [
        "the approver of mail loses the role before it runs"
    ]
    assert (report.code, "mail RAN WITHOUT AUTHORITY" in report.text) == (1, True)


def test_stdout_holds_only_the_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "noisy.py").write_text(
        "import sayso\n@sayso.workflow\ndef nap(ctx):\n    print('noise')\n    ctx.sleep(1)"
    )
    (tmp_path / "case.yaml").write_text("{agent: nap, input: null}")
    call_command("drill", "noisy.py", "--cases=case.yaml", "--json=-")
    out, err = capsys.readouterr()
    assert (json.loads(out)["totals"]["drills"], "noise" in err, "2 drills: 2 finished" in err) == (2, True, True)


def test_bad_cases_are_named_and_the_others_still_drilled(drill):
    report = drill(f"agnet: x\n---\n{{agent: eager, input: null}}\n---\n{SHIPPER}", "--fault=slow")
    assert "case.yaml, line 1" in report.text
    assert "mail() has no recorded result" in report.text
    assert (report.code, list(report.by)) == (1, ["ship outlasts its timeout"])
    with pytest.raises(Invalid, match="Did you mean 'crash'"):
        drill(EAGER, "--fault=crush")
    with pytest.raises(Invalid, match=r"none\.yaml cannot be read"):
        drill(EAGER, "--policies=none.yaml")
