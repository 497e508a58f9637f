import json
import re
from pathlib import Path

import pytest
from django.db import connection

from approvals.answering import drafts
from approvals.audit.verify import Verification
from approvals.evidence.warnings import warnings_for
from approvals.gate import BACKENDS
from approvals.models import Approval, Draft, LimitUse, Notice
from approvals.notifications import messages
from approvals.policies.history.backtest import count_calls, past_calls
from console.operations import erasure
from people import admin_chain
from people.models import AdminEvent
from runs.control import forking, operating
from runs.journal import Entry, Erased, Journal, Stale, Type
from runs.models import Blob, Run
from sayso import File, Preview, ToolError, tool, workflow
from sayso.exceptions import Conflict, Forbidden, NotFound, Tampered
from tests.support.engine import ALLOW_ALL, Hang, at, output
from tests.support.services import wait_for
from tests.support.shop import Shop, then_raise


@tool(secret=["pin"])
def send(to: str, pin: str) -> str:
    return f"Sent to {to}"


send.preview(lambda to: Preview(f"Write to {to}", attachments=[File("letter.txt", to.encode())]))


@workflow
def writer(ctx, input):
    return ctx.call(send, to=input, pin="4711-4711")


@pytest.mark.both_databases
def test_the_whole_conversation_goes_and_every_reader_copes(engine, cast, sayso, signed_in, api):
    first = engine.run(writer, "Ana Ruiz", labels={"customer": "ana"})
    [asked] = engine.pending()
    drafts.propose(cast.abe, asked.approval, {"to": "Ana R."}, "")
    engine.decide("abe", "approve", reason="Ana Ruiz asked")
    second = engine.work(engine.start(writer, "Ana Ruiz", continues=first.id))
    engine.decide("abe", "reject")
    other = engine.work(engine.start(writer, "Bo Chen"))
    stale = Journal(Run.objects.get(id=first.id))
    stale.read()

    assert second.id in sayso("erase", first.id, "--dry-run").out
    assert sayso("erase", f" {second.id.upper()} ", "--reference", "T-17").out == "Erased 2 runs.\n"
    assert sayso("erase", first.id).out == "It was erased already.\n"

    erased = Run.objects.filter(conversation=first.id)
    assert [(bytes(run.wrapped_key), run.labels) for run in erased] == [(b"", {})] * 2
    assert set(Approval.objects.filter(run__in=erased).values_list("words", "args_hash")) == {("", "")}
    assert (Draft.objects.count(), Blob.objects.get().conversation) == (0, other.id)
    event = AdminEvent.objects.get(type=erasure.ERASED)
    assert (event.subject, admin_chain.details(event)["reference"]) == (first.id, "T-17")
    assert list(Verification().problems()) == []
    with pytest.raises(Stale):
        stale.append(Entry(Type.COMMENTED, {"text": "too late"}))

    ada, token, approval = signed_in("ada"), api("ada"), asked.approval.id
    lists = ["/", "/runs/", "/approvals/", "/approvals/?show=closed", "/approvals/?show=closed&q=ruiz", "/audit/"]
    for path in [*lists, "/policies/", "/policies/health/", "/policies/suggestions/", f"/audit/runs/{first.id}/"]:
        page = ada.get(path)
        text = re.sub(r"\b[A-Za-z0-9]{64}\b", "", page.text)  # A CSRF token may hold any three letters.
        assert (page.status_code, "Ana" in text) == (200, False), path
    for path in (f"/runs/{first.id}/", f"/approvals/{approval}/", f"/approvals/{approval}/edit/"):
        assert ada.get(path).status_code == 410, path
    for path in (f"/runs/{first.id}", f"/runs/{first.id}/events", f"/runs/{first.id}/steps", f"/approvals/{approval}"):
        assert token.get(path).status_code == 410, path
    assert [each["id"] for each in token.items("/runs")] == [each["run"] for each in token.items("/approvals")]
    assert token.post("/runs", {"agent": "writer", "input": "More", "continues": second.id}).status_code == 410
    assert (count_calls(), [past.call.args["to"] for past in past_calls()]) == (1, ["Bo Chen"])
    notices = list(Notice.objects.filter(run__in=erased).select_related("run", "approval__run"))
    assert "Ana" not in messages.compose(notices, "https://sayso.example.com", with_summary=True).body
    [twin] = engine.pending(engine.work(engine.start(writer, "Ana Ruiz")))
    assert warnings_for([twin]) == {twin.approval.id: []}


def test_an_edit_leaves_no_hash_by_which_its_arguments_could_be_found(engine, shop, cast):
    run = shop.pay(100, "abe")
    Approval.objects.update(edited_hash="of an edit")
    erasure.erase(cast.ada, engine.work(run).id)
    assert Approval.objects.get().edited_hash == ""


def test_children_go_with_their_conversation(engine, shop, cast):
    @workflow
    def batch(ctx, input):
        return [each.output for each in ctx.map(shop.goodwill, input)]

    engine.load(batch, shop.goodwill)
    parent = engine.work(engine.start(batch, [1, 2]))
    assert LimitUse.objects.filter(operation__startswith=parent.id).count() == 2
    assert erasure.erase(cast.ada, parent.children.earliest("id").id) == erasure.Erasure(3, [])
    assert LimitUse.objects.filter(operation__startswith=parent.id).count() == 0


def test_a_fork_outlives_the_retention_of_its_original(engine, shop, cast, sayso, signed_in):
    original = shop.pay(1)
    fork = forking.fork(cast.opal, original.id, forking.ForkOptions(3))
    engine.digest()
    erasure.destroy(cast.ada, original.id, cause="retention")
    engine.work()
    engine.digest()
    ada = signed_in("ada")
    for path in ("/", "/runs/", f"/runs/{fork.id}/", f"/runs/{fork.id}/compare/"):
        assert ada.get(path).status_code == 200, path
    assert (output(fork), list(Verification().problems())) == ({"refunded": 1}, [])
    copies = [json.loads(line) for line in sayso("audit", "export").raw.splitlines() if b"step.copied" in line]
    assert {(each["policy"], each["approvers"]) for each in copies} == {(None, None)}
    assert "call.intended" in [each["details"]["original"][0] for each in copies if each["run"] == fork.id]


def test_an_outside_agents_erased_action_is_gone_and_its_thread_starts_afresh(engine, cast, api):
    engine.set_policies(ALLOW_ALL)
    agent, asked = api("rae"), {"agent": "far", "thread": "t", "key": "1", "tool": "send", "args": {"to": "Ana"}}
    action = agent.post("/actions", asked).json()
    agent.post(f"/runs/{action['run']}/finish", {"output": None})
    erasure.erase(cast.ada, action["run"])
    assert [agent.get(f"/actions/{action['id']}").status_code, agent.post("/actions", asked).status_code] == [410, 410]
    assert Run.objects.get(id=agent.post("/actions", asked | {"key": "2"}).json()["run"]).continues is None


def test_the_key_is_gone_from_the_files_of_an_embedded_database(shop, cast):
    runs = [shop.pay(100, "abe", labels={"customer": f"zebra-{number}"}) for number in range(3)]
    folder = Path(connection.settings_dict["NAME"]).parent
    erasure.erase(cast.ada, runs[1].id)
    stored = b"".join(file.read_bytes() for file in folder.glob("sayso.sqlite3*"))
    assert [bytes(run.wrapped_key) in stored for run in runs] == [True, False, True]
    assert [f"zebra-{number}".encode() in stored for number in range(3)] == [True, False, True]


def test_nothing_unsettled_or_altered_is_erased(engine, shop, cast, signed_in):
    waiting, altered = shop.pay(100), shop.pay(1)
    shop.faults = [then_raise]
    doubted = shop.pay(2)
    operating.cancel(cast.opal, doubted.id, BACKENDS)
    ended = shop.pay(3)
    engine.start(shop.goodwill, continues=ended.id)
    altered.events.filter(seq=3).update(actor="fay")
    for actor, run_id, refusal, why in (
        (cast.ada, waiting.id, Conflict, "waits for a person"),
        (cast.ada, doubted.id, Conflict, "waits for a person"),
        (cast.ada, ended.id, Conflict, "is queued"),
        (cast.ada, altered.id, Tampered, "Event 3"),
        (cast.ada, "\x00", NotFound, "no run"),
        (cast.opal, altered.id, Forbidden, "admin"),
    ):
        with pytest.raises(refusal, match=why):
            erasure.erase(actor, run_id)
    engine.work()
    with pytest.raises(Conflict, match="not yet counted"):
        erasure.destroy(cast.ada, ended.id)
    assert signed_in("ada").post(f"/audit/runs/{ended.id}/").status_code == 422
    assert not Run.objects.exclude(erased_at=None).exists()


def test_a_conversation_is_either_erased_or_continued(engine, shop, cast, monkeypatch):
    continued, erased = shop.pay(1), shop.pay(2)
    engine.digest()
    continuing = at("erasure:read", lambda: engine.start(shop.goodwill, continues=continued.id))
    with continuing, pytest.raises(Conflict, match="just changed"):
        erasure.erase(cast.ada, continued.id)

    created = Journal.created

    def erasing_meanwhile(journal):
        found = created(journal)
        erasure.destroy(cast.ada, erased.id)
        return found

    monkeypatch.setattr(Journal, "created", erasing_meanwhile)
    with pytest.raises(Erased):
        engine.start(shop.goodwill, continues=erased.id)


def test_a_later_duplicate_is_told_that_it_was_done(engine, cast):
    shop = Shop(key=lambda args: args["amount"], dedupe_window=3600)
    done = engine.run(shop.goodwill, 5, ALLOW_ALL)
    shop.faults = [ToolError("declined")]
    failed = engine.run(shop.goodwill, 6)
    for run in (done, failed):
        erasure.erase(cast.ada, run.id)
    assert [output(engine.run(shop.goodwill, each)) for each in (5, 6)] == ["done, result erased", {"refunded": 6}]
    engine.move_clock(minutes=61)
    assert (output(engine.run(shop.goodwill, 5)), shop.amounts) == ({"refunded": 5}, [5, 6, 5])


def test_an_erasure_makes_no_room_under_a_limit_and_its_amount_is_nobodys_yardstick(engine, shop, cast):
    runs = [shop.pay(5) for _ in range(5)]
    erasure.erase(cast.ada, runs[0].id)
    shop.pay(20)
    [asked] = engine.pending()
    assert (asked.shown["unusual"], LimitUse.objects.filter(operation__contains=runs[0].id).count()) == ([], 0)


def test_a_write_that_answers_after_its_run_was_erased_is_logged(engine, cast, caplog):
    shop, hang = Shop(timeout=0.01), Hang()
    shop.faults = [hang]
    run = engine.run(shop.goodwill, 5, ALLOW_ALL)
    engine.decide("opal", "happened")
    erasure.erase(cast.ada, engine.work(run).id)
    hang.release()
    wait_for(lambda: f"{run.id}-2 returned after its run was erased" in caplog.text, "the late answer")


def test_an_erasure_leaves_other_runs_to_be_digested_by_the_server_that_sends_their_spans(shop, cast):
    other, erased = shop.pay(1), shop.pay(2)
    erasure.erase(cast.ada, erased.id)
    assert list(Run.objects.filter(undigested=True)) == [other]
