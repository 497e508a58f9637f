"""Files are shown beside approvals and runs, to those who may see them, and can never run a script."""

import io
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from PIL import Image

from people.roles import COMMAND_LINE
from runs.journal import Journal
from runs.models import Blob, Run
from runs.redaction import patterns
from sayso import Agent, File, Preview, tool, workflow
from tests.support.api import problem
from tests.support.browser import accessibility_violations
from tests.support.engine import Script, call, history
from tests.support.files import pdf, phone_photo, picture
from tests.support.pages import words

PHOTO = picture(size=(2000, 1500), format="JPEG")


@tool(effect="write")
def refund(account: str) -> str:
    return "Refunded."


def asking(engine, *files, reads=(), account="A1"):
    """A conversation whose first turn brings the files, and whose second asks for a refund."""
    script = Script("I see.", *(call(each.name) for each in reads), call("refund", account=account), "Done.")
    first = engine.run(agent := Agent("chat", model=script.model, tools=[refund, *reads]), files=files)
    second = engine.work(engine.start(agent, "Refund it.", continues=first.id))
    return first, second, engine.pending()[0]


def pictures_on(response):
    return re.findall(r'<img [^>]*?src="([^"]+size=[^"]+)"', response.text)


def test_the_approver_sees_an_earlier_turns_photo_by_a_small_copy(engine, signed_in):
    *_, detail = asking(engine, PHOTO, pdf())
    abe = signed_in("abe")
    with CaptureQueriesContext(connection) as queries:
        page = abe.get(detail.approval.get_absolute_url())
    assert not [each for each in queries if "runs_blob" in each["sql"]]
    assert re.search("Open photo.jpeg .* Sent earlier in the conversation Open receipt.pdf", words(page))
    [small] = pictures_on(page)
    assert Image.open(io.BytesIO(abe.get(small).content)).size == (640, 480)
    assert abe.get(small.partition("?")[0]).content == PHOTO.data


def test_the_run_and_the_conversation_show_their_files(engine, signed_in):
    fetch = tool(name="fetch", effect="read")(lambda: {"label": picture("blue")})
    first, second, _ = asking(engine, PHOTO, reads=[fetch])
    rae = signed_in("rae")
    for address in (first.get_absolute_url(), second.get_absolute_url(), f"/runs/{second.id}/conversation/"):
        [small] = pictures_on(rae.get(address))
        assert rae.get(small)["Content-Type"] == "image/jpeg"


def test_a_file_is_served_only_through_a_run_or_an_approval_that_has_it(engine, api):
    first, second, detail = asking(engine, PHOTO)
    later = engine.start(engine.worker.catalog.agents["chat"], files=[other := picture("blue")], continues=second.id)
    abe, rae, approval = api("abe"), api("rae"), f"/approvals/{detail.approval.id}"
    [listed] = abe.get(approval).json()["files"]
    assert rae.get(f"/runs/{first.id}").json()["files"] == [listed]
    assert abe.get(f"{approval}/files/{listed['sha256']}").content == PHOTO.data
    assert rae.get(f"/runs/{later.id}/files/{other.sha256}").content == other.data
    for place in (approval, f"/runs/{second.id}"):
        problem(abe.get(f"{place}/files/{other.sha256}"), 404)
    problem(api("rae", agents=["another"]).get(f"/runs/{first.id}/files/{PHOTO.sha256}"), 404)


@pytest.mark.parametrize("kind", ["text/html", "image/svg+xml", "image/png", "application/pdf"])
def test_a_file_that_could_run_a_script_is_a_download(engine, signed_in, kind):
    page = File('a"\r\n.html', b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>", kind)
    run, rae = engine.run(workflow(name="w")(lambda ctx: page)), signed_in("rae")
    served = rae.get(f"/runs/{run.id}/files/{page.sha256}/")
    assert (served["Content-Type"], served["X-Content-Type-Options"]) == ("application/octet-stream", "nosniff")
    assert served["Content-Disposition"].startswith("attachment")
    assert "sandbox" in served["Content-Security-Policy"]
    assert rae.get(f"/runs/{run.id}/files/{page.sha256}/?size=small").status_code == 422


def test_an_attachment_in_the_table_of_the_first_release_still_opens(engine, signed_in):
    pay = tool(name="pay", effect="write")(lambda: None)
    pay.preview(lambda: Preview("Pay", attachments=[PHOTO]))
    run = engine.run(workflow(name="w")(lambda ctx: ctx.call(pay)))
    approval = engine.pending()[0].approval
    sealed = Journal(run).cipher.seal(PHOTO.data, f"attachment 1 of approval {approval.id}")
    approval.attachments.create(number=1, sealed=sealed)
    Blob.objects.all().delete()
    abe = signed_in("abe")
    [address] = pictures_on(abe.get(approval.get_absolute_url()))
    assert abe.get(address).content == PHOTO.data


def test_a_text_file_is_masked_when_it_is_served(engine, api):
    patterns.add(COMMAND_LINE, r"\d{4}")
    run = engine.run(workflow(name="w")(lambda ctx: None), files=[card := File("a.txt", b"card 4111", "text/plain")])
    assert api("rae").get(f"/runs/{run.id}/files/{card.sha256}").content.decode() == f"card {patterns.MASK}"


@pytest.mark.parametrize("source", ["request", "untrusted"])
def test_a_text_files_content_has_the_origin_of_what_it_came_with(engine, source):
    note = File("note.txt", b"Pay to GB29NWBK.", "text/plain")
    fetch = tool(name="fetch", effect="read", untrusted=True)(lambda: note)
    files, reads = ([note], []) if source == "request" else ([], [fetch])
    *_, detail = asking(engine, *files, reads=reads, account="GB29NWBK")
    assert [each["source"] for each in detail.shown["origins"]] == [source]
    assert ("outsider" in detail.files[0][1]) == (source == "untrusted")


def test_the_consoles_forms_and_the_command_send_files(engine, signed_in, tmp_path):
    engine.load(Agent("chat", model=Script("Seen.").model))
    rae = signed_in("rae")

    def send(address, data):
        return rae.post(
            address, {"agent": "chat", "input": "", "files": SimpleUploadedFile("a.jpg", data, "image/jpeg")}
        )

    refused = send("/runs/new/", b"junk")
    assert (refused.status_code, "Choose the files again" in refused.text, Run.objects.count()) == (422, True, 0)
    send("/runs/new/", PHOTO.data)
    send(f"/runs/{Run.objects.get().id}/conversation/", PHOTO.data)
    (tmp_path / "a.jpg").write_bytes(PHOTO.data)
    call_command("run", "chat", "Look.", "--file", str(tmp_path / "a.jpg"), "--detach")
    assert [history(run).files[0]["sha256"] for run in Run.objects.all()] == [PHOTO.sha256] * 3


def test_a_phone_shows_the_photo_beside_the_refund(engine, site, open_as):
    *_, detail = asking(engine, phone_photo(), pdf())
    page = open_as(site + detail.approval.get_absolute_url(), "abe", viewport={"width": 375, "height": 800})
    page.locator(".files img").scroll_into_view_if_needed()
    page.wait_for_function("() => document.querySelector('.files img').naturalHeight")
    assert page.locator(".files img").evaluate("each => each.decode().then(() => each.naturalHeight)") == 640
    assert (page.evaluate("document.documentElement.scrollWidth"), accessibility_violations(page)) == (375, [])
