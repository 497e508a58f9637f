import re
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from approvals import delays
from approvals.policies import store
from console import database
from console.operations import erasure
from people.models import AdminEvent
from runs import clock
from sayso.exceptions import Invalid
from tests.support.refunds import POLICIES

EXAMPLE = Path(__file__).with_name("example.yaml")
ASCII = {"PYTHONIOENCODING": "ascii:replace"}


def test_import_replaces_the_whole_list_or_changes_nothing(migrated, tmp_path):
    def sayso(*arguments, given=b"", **variables):
        done = migrated.attempt(*arguments, input=given, **variables)
        return done.returncode, done.stdout, done.stderr

    code, _, error = sayso("policy", "import", EXAMPLE)
    assert (code, error.count("\n")) == (1, 1)
    assert "example.yaml, line 12: `approvers`: There is no group 'finance'" in error
    sayso("user", "add", "fay", "--role", "approver", "--group", "finance", "--group", "managers")
    code, said, warned = sayso("policy", "import", "-", given=EXAMPLE.read_text().encode("utf-16"), **ASCII)
    assert code == 0
    assert said.startswith("Imported 3 policies as version 1.")
    assert "only 1 person in finance may" in warned
    assert sayso("policy", "import", "-")[0] == 1
    assert "cannot be read" in sayso("policy", "import", tmp_path / "missing.yaml")[2]
    code, exported, warned = sayso("policy", "export", **ASCII)
    assert (code, re.sub(r"(?m)^(based_on| +id): .*\n", "", exported), warned) == (0, EXAMPLE.read_text(), "")


@pytest.fixture
def policy(sayso, tmp_path, monkeypatch):
    """`policy("test", text, *flags)` runs the command on a file that holds the text."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(database, "is_absent", lambda: False)

    def run(action, text, *flags):
        Path("p.yaml").write_text(text)
        return sayso("policy", action, "p.yaml", *flags)

    return run


def test_check_needs_no_database_keys_or_groups_and_leaves_nothing_behind(tmp_path):
    command = [Path(sys.executable).with_name("sayso"), "policy", "check", EXAMPLE, "-"]
    broken = {"SAYSO_DATABASE_URL": "not an address", "SAYSO_DATA": str(tmp_path / "data")}
    done = subprocess.run(command, input=b"policies: []", cwd=tmp_path, env=broken, capture_output=True, check=False)
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, b"", [])
    assert done.stdout.decode() == f"{EXAMPLE} is valid: 3 policies.\nStandard input is valid: 0 policies.\n"


def test_check_names_every_mistake_of_every_file_with_its_line(policy):
    text = "- name: a\n  then: alow\n  qourum: 2\n  when: args.x >\n- {name: b, then: ask}\n- {name: B, then: ask}\n"
    done = policy("check", text, "missing.yaml", EXAMPLE)
    assert (done.code, done.out) == (1, f"{EXAMPLE} is valid: 3 policies.\n")
    found = re.findall(r"p.yaml, line (\d): `(\w+)`", done.err)
    assert sorted(found) == [("2", "then"), ("3", "qourum"), ("4", "when"), ("6", "name")]
    assert "missing.yaml cannot be read" in done.err


def test_check_says_when_it_stops_listing_mistakes(policy):
    lines = policy("check", "- {name: a, then: x}\n" * 500).err.splitlines()
    assert (len(lines), "there may be more" in lines[-1]) == (101, True)


@pytest.mark.parametrize(("flags", "code"), [((), 0), (("--strict",), 1)])
def test_check_shows_the_warnings_that_need_no_database(policy, flags, code):
    done = policy("check", "- {name: all, then: allow}\n- {name: two, then: ask, quorum: 2}", *flags)
    first, second = done.err.splitlines()
    assert (done.code, first) == (
        code,
        "p.yaml, line 1: Warning about all: It lets every tool run with no condition or limit.",
    )
    assert second.startswith("p.yaml, line 2: Warning about two: It is reached only")


def test_a_dry_run_shows_the_changes_and_saves_nothing(policy, shop):
    before = AdminEvent.objects.count(), store.current()
    changed = POLICIES.replace("quorum: 2", "quorum: 3").replace("name: huge, tools: [refund]", "name: new, tools: [x]")
    done = policy("import", changed, "--dry-run")
    assert (done.code, (AdminEvent.objects.count(), store.current())) == (0, before)
    for line in ("Added new", "Changed large", "  - quorum: 2", "  + quorum: 3", "Removed huge"):
        assert line in done.out.splitlines()
    assert policy("import", POLICIES, "--dry-run").out.startswith("Nothing would change")


def test_a_dry_run_refuses_what_an_import_would(policy):
    with pytest.raises(Invalid, match="no group 'legal'"):
        policy("import", "- {name: a, then: ask, approvers: legal}", "--dry-run")


EVERYTHING = "- {name: all, then: allow}"


@pytest.mark.parametrize("decision", ["reject", "revise", "edit"])
def test_a_call_that_a_person_objected_to_must_not_pass(policy, shop, engine, decision):
    shop.pay(100)
    edit = {"args": {"order_id": "A1", "amount": 1, "notify": True}} if decision == "edit" else {}
    engine.decide("abe", decision, reason="Too much", **edit)
    done = policy("test", EVERYTHING, "--fail-on-loosened")
    assert (done.code, "1 would now pass" in done.out, "now allowed by all" in done.out) == (1, True, True)
    assert (policy("test", POLICIES, "--fail-on-loosened").code, policy("test", EVERYTHING).code) == (0, 0)


@pytest.mark.parametrize("when", ["at once", "at the re-check"])
def test_a_denied_call_must_not_pass(policy, shop, engine, when):
    run = shop.pay(1000 if when == "at once" else 100)
    if when == "at the re-check":
        engine.decide("abe", "approve")
        engine.set_policies("- {name: no, tools: refund, then: deny}")
        engine.work(run)
    done = policy("test", EVERYTHING, "--fail-on-loosened")
    assert (done.code, "denied, and now allowed by all" in done.out) == (1, True)
    done = policy("test", "policies: []", "--fail-on-loosened")
    assert (done.code, "now put to a person: 1" in done.out) == (0, True)


def test_a_stopped_call_passes_only_once_its_delay_is_cut(policy, shop, engine, cast):
    delayed = "- {name: slow, tools: refund, then: allow, delay: %s}"
    engine.set_policies(delayed % "10m")
    run = shop.pay(100)
    delays.stop(cast.ada, run.id, run.events.get(type="call.delayed").step, "No")
    texts = (delayed % "10m", delayed % "1s", EVERYTHING)
    assert [policy("test", text, "--fail-on-loosened").code for text in texts] == [0, 1, 1]


def test_a_rejected_call_is_not_excused_by_a_new_limit_that_happened_to_be_used_up(policy, shop, engine):
    limited = "- {name: few, tools: refund, when: args.amount <= %d, then: allow, limit: {max: 1, window: 1d}}"
    engine.set_policies(limited % 20)
    shop.pay(19)
    for amount in (18, 100):
        engine.decide("abe", "reject", *engine.pending(shop.pay(amount)))
        engine.work()
    unchanged, wider = (policy("test", limited % most, "--fail-on-loosened") for most in (20, 100))
    assert (unchanged.code, wider.code, "1 would now pass" in wider.out) == (0, 1, True)


def test_it_says_what_it_could_not_judge(policy, shop, engine, cast):
    shop.pay(1000)
    erased = shop.pay(1000)
    engine.digest()
    erasure.erase(cast.ada, erased.id)
    done = policy("test", "- {name: odd, tools: refund, when: args.nothing == 1, then: allow}", "--fail-on-loosened")
    assert (done.code, "1 erased run" in done.out, "“odd” for 1 call" in done.out) == (0, True, True)


def test_with_no_past_calls_it_does_not_pass_as_if_it_had_checked(policy, shop):
    assert (policy("test", EVERYTHING, "--fail-on-loosened").code, policy("test", EVERYTHING).code) == (2, 0)
    shop.pay(1000)
    done = policy("test", EVERYTHING, "--fail-on-loosened", "--since", (clock.now() + timedelta(days=1)).isoformat())
    assert (done.code, "2 calls from before --since" in done.out, "Nothing was checked" in done.err) == (2, True, True)


def test_looking_makes_no_installation(policy, monkeypatch):
    monkeypatch.setattr(database, "is_absent", lambda: True)
    monkeypatch.setattr(database, "open_database", lambda: pytest.fail("It made one."))
    assert policy("test", EVERYTHING, "--fail-on-loosened").code == 2
    assert policy("import", EVERYTHING, "--dry-run").out.startswith("Added all")
