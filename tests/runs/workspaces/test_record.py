"""A workspace is part of the record: encrypted, verified, erased, and known to pages and policies."""

import pytest

from approvals.audit.verify import Verification
from console.operations import erasure
from people.keys import keyring
from runs.control import forking
from runs.models import Blob, Event
from sayso import Agent, Workspace
from tests.support.engine import Script
from tests.support.pages import words
from tests.support.workspaces import calling, put, reader

AGENT = calling((put, {"path": "plans.txt", "text": "confidential"}))


def test_neither_names_nor_contents_are_stored_in_clear_and_erasure_removes_them(engine, cast):
    run = engine.run(AGENT)
    stored = b"".join(
        map(bytes, [*Blob.objects.values_list("sealed", flat=True), *Event.objects.values_list("payload", flat=True)])
    )
    assert Blob.objects.count() == 2
    assert b"plans" not in stored
    assert b"confidential" not in stored
    engine.work(forking.fork(cast.ada, run.id, forking.ForkOptions(2)))
    assert Blob.objects.count() == 4
    erasure.erase(cast.ada, run.id)
    assert not Blob.objects.exists()
    assert not list(Verification().problems())


@pytest.mark.parametrize("part", ["file", "snapshot"])
@pytest.mark.parametrize("of_fork", [False, True])
def test_verifying_the_record_finds_a_removed_part(engine, cast, part, of_fork):
    run = engine.run(AGENT)
    run = forking.fork(cast.ada, run.id, forking.ForkOptions(2)) if of_fork else run
    assert not list(Verification().problems())
    files = reader(run)
    gone = files.files_at()["plans.txt"].content if part == "file" else files.history.workspace["after"]
    Blob.objects.filter(name=keyring().keyed_hash("blob", run.id, gone)).delete()
    [problem] = Verification().problems()
    assert f"{run.id} was removed" in problem


def test_a_denied_workspace_call_is_no_rejected_write(engine):
    run = engine.run(AGENT, policies="policies: [{name: none, when: tool.effect == 'workspace', then: deny}]")
    assert (run.state, run.flags) == ("failed", "")
    assert reader(run).files_at() == {}


def test_a_workspace_tool_s_page_says_that_it_is_allowed(engine, signed_in):
    engine.load(Agent("coder", model=Script("Done.").model, tools=[put], workspace=Workspace()))
    page = words(signed_in("ada").get("/tools/put/"))
    assert "it changes only its conversation’s files" in page
    assert "or keeps to its workspace, is allowed" in page
