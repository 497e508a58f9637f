"""An approver sees what is or was put to them, and nothing else."""

import re
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection

from approvals.answering import deciding, drafts
from approvals.models import Approval
from approvals.selectors.access import visible_approvals
from people.accounts import add_user, set_user
from people.models import User
from people.roles import COMMAND_LINE
from runs.control import forking
from runs.selectors.access import visible_runs
from sayso import File, Preview, tool, workflow
from tests.console.test_roles import ROUTES, filled, send

pytestmark = pytest.mark.on_postgresql
POLICIES = """
policies:
  - {name: wires, tools: [wire], then: ask, approvers: [finance], self_approval: false,
     escalate: [{after: 1h, to: [support]}]}
  - {name: notes, tools: [note], then: ask, approvers: [support]}
"""
SECRET = "Liechtenstein"


@tool
def wire(to: str) -> str:
    return f"Sent to {to}"


wire.preview(lambda to: Preview(f"Wire to {to}", attachments=[File("a.txt", to.encode())]))


@tool
def note(text: str) -> str:
    return "Noted"


@workflow
def payer(ctx, input):
    for each in input.split():
        if each == "wire":
            ctx.call(wire, to=SECRET)
        elif each == "note":
            ctx.call(note, text="Hello")


@workflow
def parent(ctx, input):
    ctx.map(payer, input)


@pytest.fixture
def sue(engine):
    engine.cast.sue = add_user(COMMAND_LINE, "sue", roles=["approver"], groups=["support"]).as_actor()
    engine.load(payer, parent, policies=POLICIES)
    return engine.cast.sue


def seen_by(name):
    actor = User.objects.get(username=name).as_actor()
    return sorted(visible_approvals(actor).values_list("tool", flat=True)), set(visible_runs(actor))


def test_no_route_shows_or_changes_what_was_put_only_to_others(engine, sue, signed_in, api):
    run = engine.work(engine.start(payer, f"wire {SECRET}"))
    approval = engine.pending()[0].approval
    deciding.comment(engine.cast.fay, approval.id, SECRET)
    draft = drafts.propose(engine.cast.fay, approval, {"to": "Bern"}, "")
    engine.digest()
    ids = {"run": run.id, "approval": approval.id, "outcome": approval.id, "draft": draft.id}
    ids |= {name: "1" for route in ROUTES for name in re.findall(r"{(\w+)}", str(route[1:3])) if name not in ids}
    lists = ["/approvals/?show=waiting", "/approvals/?show=closed", "/api/v1/approvals?state=pending"]
    lists += ["/approvals/?show=waiting&q=wire", "/api/v1/approvals?q=wire", f"/api/v1/approvals?run={run.id}"]
    client, token, head = signed_in("sue"), api("sue"), run.events.count()
    for method, path, body, *_ in [*ROUTES, *(("get", each, None) for each in lists)]:
        response = send(method, filled(path, ids), filled(body, ids), client, token)
        shown = response.getvalue().decode(errors="replace")
        assert SECRET not in shown, path
        if re.search("{(run|approval|outcome)}", path) and "?" not in path:
            assert response.status_code in (403, 404), path
        elif method == "get" and "run" not in path.partition("?")[2]:
            assert not re.search(f'{run.id}|approvals/{approval.id}|"{approval.id}', shown), path
    assert run.events.count() == head


def test_what_waits_for_others_is_not_counted(engine, sue, signed_in):
    engine.work(engine.start(payer, "wire"), engine.start(payer, "wire"), engine.start(payer, "note"))
    assert signed_in("sue").get("/approvals/").context["counts"] == {"waiting": 1, "mine": 1, "outcomes": 0}
    assert signed_in("sue").get("/").context["needs"][0].count == 1
    assert signed_in("val").get("/").context["needs"][0].count == 3


def test_an_escalation_puts_it_to_more_people(engine, sue):
    run = engine.work(engine.start(payer, "wire"))
    assert seen_by("sue") == ([], set())
    engine.after(minutes=61)
    assert seen_by("sue") == (["wire"], {run})


def test_someone_who_leaves_a_group_keeps_what_was_put_to_them_and_gets_nothing_new(engine, sue):
    run = engine.work(engine.start(payer, "wire"))
    set_user(COMMAND_LINE, "fin", roles=["approver"], groups=[])
    engine.decide("fay", "approve")
    engine.work(engine.start(payer, "wire"))
    assert seen_by("fin") == (["wire"], {run})


def test_someone_who_joins_a_group_sees_what_waits_but_not_its_past(engine, sue):
    engine.work(engine.start(payer, "wire"))
    engine.decide("fay", "approve")
    waiting = engine.work(engine.start(payer, "wire"))
    set_user(COMMAND_LINE, "abe", roles=["approver"], groups=["finance"])
    assert seen_by("abe") == (["wire"], {waiting})
    engine.decide("fay", "reject")
    assert seen_by("abe") == (["wire"], {waiting})


def test_a_barred_requester_sees_it_only_as_its_requester(engine, sue, api):
    engine.work(engine.start(payer, "wire", by="max"))
    assert len(api("max").items("/approvals")) == 1
    assert api("max", roles=["approver"]).items("/approvals") == []


def test_the_conversation_is_seen_as_far_as_it_went_while_the_approval_was_open(engine, sue):
    first = engine.work(engine.start(payer, "hello"))
    asking = engine.work(engine.start(payer, "note", continues=first.id))
    meanwhile = engine.start(payer, "hello", continues=asking.id)
    engine.decide("sue", "approve")
    engine.after(seconds=1)
    engine.work(engine.start(payer, "hello", continues=meanwhile.id))
    assert seen_by("sue") == (["note"], {first, asking, meanwhile})


def test_a_turn_that_was_put_only_to_others_is_not_seen(engine, sue):
    first = engine.work(engine.start(payer, "note"))
    engine.decide("sue", "approve")
    engine.work(engine.start(payer, "wire", continues=first.id))
    # The second turn's pages would quote the first, so all that fay gets of it is her approval's own page.
    assert (seen_by("sue"), seen_by("fay")) == ((["note"], {first}), (["wire"], set()))


def test_a_fork_does_not_show_what_its_original_put_to_others(engine, sue, signed_in):
    original = engine.work(engine.start(payer, "wire note"))
    engine.decide("fay", "approve")
    engine.work()
    engine.decide("sue", "approve")
    engine.work()
    engine.work(forking.fork(engine.cast.opal, original.id, forking.ForkOptions(2)))
    page = signed_in("sue").get(engine.pending()[0].approval.get_absolute_url()).text
    assert (seen_by("sue"), SECRET in page) == ((["note", "note"], set()), False)


def test_a_parent_is_seen_only_if_no_other_child_asked_other_people(engine, sue):
    alike = engine.work(engine.start(parent, ["note", "hello"]))
    mixed = engine.work(engine.start(parent, ["note", "wire"]))
    assert seen_by("sue")[1] == {alike, *alike.children.all(), mixed.children.get(approvals__tool="note")}


def test_approvals_of_the_first_release_go_to_their_groups_and_their_voters(engine, sue):
    engine.work(engine.start(payer, "wire", by="max"))
    engine.decide("fay", "approve")
    set_user(COMMAND_LINE, "fay", roles=["approver"], groups=[])
    Approval.objects.update(put_to="")
    import_module("approvals.migrations.0002_recipients_and_search").note_recipients(apps, connection.schema_editor())
    assert Approval.objects.get().put_to == "|fin|fay|"
