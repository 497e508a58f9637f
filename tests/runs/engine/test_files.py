"""Files pass between requests, workflows, tools and children, and are stored once with the event that names them."""

from dataclasses import dataclass

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pydantic import BaseModel

from approvals.audit.verify import Verification
from console.operations import erasure
from people.roles import COMMAND_LINE
from runs.control import forking
from runs.journal import Journal
from runs.models import Blob, Event, Run
from runs.redaction import patterns
from sayso import Agent, File, files, tool, workflow
from sayso.exceptions import Tampered
from tests.support.engine import ALLOW_ALL, Script, call, history, output
from tests.support.files import pdf, picture, sent

PHOTO = picture()


@tool(effect="read")
def measure(photo: File) -> int:
    return len(photo.data)


@tool(effect="write")
def print_label() -> File:
    return pdf()


def stored():
    return Blob.objects.filter(derived=False)


@pytest.mark.both_databases
def test_a_workflow_passes_its_files_to_a_tool_and_a_child(engine):
    @workflow
    def inner(ctx, photo: File):
        return [photo.name, photo.data == PHOTO.data]

    @workflow
    def outer(ctx):
        [photo] = ctx.files
        made = File("made.txt", b"abc")
        return [ctx.call(measure, photo=photo), ctx.call(measure, photo=made), ctx.delegate(inner, photo)]

    engine.load(outer, inner)
    assert output(engine.work(engine.start(outer, files=[PHOTO]))) == [PHOTO.size, 3, ["photo.png", True]]
    assert stored().count() == 2
    assert not any(b"PNG" in bytes(row.sealed) for row in stored())
    assert max(len(row.payload) for row in Event.objects.all()) < 1000


def test_a_model_passes_a_file_on_by_its_reference(engine):
    looking, facts = Script("A mug."), files.facts_of(PHOTO)
    expert = Agent("expert", model=looking.model)
    script = Script([call("measure", photo=facts), call("expert", input=facts)], "Done.")
    engine.load(chat := Agent("chat", model=script.model, tools=[measure, expert]), expert)
    engine.work(engine.start(chat, files=[PHOTO]))
    assert script.told[0] == str(PHOTO.size)
    assert looking.parts[0].content[1].media_type == "image/jpeg"


def test_a_reference_reaches_no_other_conversation(engine):
    script = Script("Hello.", call("measure", photo=files.facts_of(PHOTO)), "Sorry.")
    engine.run(agent := Agent("chat", model=script.model, tools=[measure]), files=[PHOTO])
    engine.after(engine.work(engine.start(agent)), seconds=600)
    assert script.told[0]["status"] == "invalid"
    assert "there is no such file" in script.told[0]["error"]


def test_a_model_cannot_pass_one_file_under_the_name_of_another(engine):
    script = Script(call("measure", photo=files.facts_of(PHOTO) | {"name": pdf().name}), "Sorry.")
    engine.run(Agent("chat", model=script.model, tools=[measure]), files=[PHOTO, pdf()])
    assert script.told[0]["status"] == "invalid"


class Parcel(BaseModel):
    label: File


@dataclass
class Shipment:
    parcels: list[Parcel]


def test_a_file_comes_back_inside_the_tools_own_type(engine):
    @tool(effect="read")
    def ship() -> Shipment:
        return Shipment([Parcel(label=PHOTO)])

    assert output(engine.run(workflow(name="w")(lambda ctx: ctx.call(ship).parcels[0].label.data))) == PHOTO.data


def test_a_file_commits_with_its_result_or_not_at_all(engine):
    fetch = tool(name="fetch", effect="read")(lambda: PHOTO)
    engine.load(flow := workflow(name="w")(lambda ctx: ctx.call(fetch).data))
    run = engine.start(flow)
    engine.crash("before:call.succeeded")
    assert stored().count() == 0
    engine.crash("after:call.succeeded")
    assert output(engine.work(run)) == PHOTO.data


def test_a_replay_loads_no_bytes_that_it_does_not_read(engine):
    engine.run(workflow(name="w")(lambda ctx: [ctx.call(measure, photo=ctx.files[0]), ctx.sleep(5)]), files=[PHOTO])
    with CaptureQueriesContext(connection) as queries:
        assert engine.after(Run.objects.get(), seconds=6).state == "completed"
    assert not [each for each in queries if "runs_blob" in each["sql"]]


def test_a_writes_file_that_is_too_large_is_dropped_and_the_write_stands(engine, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    script = Script(call("print_label"), "Done.")
    engine.run(Agent("chat", model=script.model, tools=[print_label]), policies=ALLOW_ALL)
    assert (script.told[0]["status"], stored().count()) == ("unverified", 0)
    assert "'receipt.pdf' is larger than" in script.told[0]["message"]


def test_redaction_patterns_apply_to_a_tools_text_file_and_spare_its_hash(engine):
    patterns.add(COMMAND_LINE, r"\d{2,}")
    fetch = tool(name="fetch", effect="read")(lambda: [File("card.txt", b"card 4111"), PHOTO])
    text, photo = output(engine.run(workflow(name="w")(lambda ctx: [each.data for each in ctx.call(fetch)])))
    assert (text.decode(), photo) == (f"card {patterns.MASK}", PHOTO.data)


@pytest.mark.both_databases
def test_a_fork_keeps_its_own_files_until_it_is_erased_too(engine, cast):
    script = Script(call("print_label"), "Printed.", "Again.")
    first = engine.run(
        agent := Agent("chat", model=script.model, tools=[print_label]), files=[PHOTO], policies=ALLOW_ALL
    )
    second = engine.work(engine.start(agent, files=[picture("blue")], continues=first.id))
    fork = forking.fork(COMMAND_LINE, second.id, forking.ForkOptions(1))
    assert len(set(stored().values_list("name"))) == 6
    engine.digest()
    erasure.destroy(COMMAND_LINE, first.id, cause="retention")
    assert set(Blob.objects.values_list("conversation", flat=True)) == {fork.id}
    engine.work(fork)
    assert sum(isinstance(part.content, list) for part in script.parts if hasattr(part, "content")) == 3
    erasure.erase(COMMAND_LINE, first.id)
    assert (Blob.objects.count(), list(Verification().problems())) == (0, [])


def test_an_altered_or_removed_file_is_found_on_reading_and_by_verification(engine):
    run = engine.run(workflow(name="w")(lambda ctx: None), files=[PHOTO])
    assert list(Verification().problems()) == []
    row = stored().get()
    stored().update(sealed=Journal(run).cipher.seal(b"another", str(row)))
    with pytest.raises(Tampered, match="does not match its name"):
        _ = history(run).files[0].file.data
    assert "does not match its name" in next(Verification().problems())
    stored().delete()
    assert list(Verification().problems()) == [f"A file of run {run.id} was removed."]


def test_an_audit_export_names_a_file_by_its_hash_without_its_bytes(engine, tmp_path):
    engine.run(workflow(name="w")(lambda ctx: None), files=[PHOTO])
    call_command("audit", "export", "--format", "jsonl", "--output", str(tmp_path / "record"))
    text = (tmp_path / "record").read_text()
    assert (PHOTO.sha256 in text, sent(PHOTO)["data"][:40] in text) == (True, False)
