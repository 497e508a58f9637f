"""The pages and API routes of a run's workspace."""

import io
import tarfile
import textwrap

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.control import forking
from runs.diffs import pages
from runs.redaction import patterns
from runs.redaction.patterns import MASK
from runs.selectors import workspaces
from runs.views import workspace
from sayso import ToolCall, tool
from tests.support.api import problem
from tests.support.diffs import changed, every_page, rows
from tests.support.pages import link, words
from tests.support.workspaces import calling, look, sh


@pytest.fixture
def coded(engine, signed_in):
    """`coded(line, ...)` runs each shell line as a step, and `coded.get` then opens one of that run's pages."""

    def run(*lines, **options):
        run.run = engine.run(calling(*[(sh, {"line": line}) for line in lines], **options))
        assert run.run.state == "completed"
        return run.run

    run.client = signed_in("val")
    run.get = lambda page, /, **query: run.client.get(f"/runs/{run.run.id}/{page}", query)
    return run


def members(response):
    with tarfile.open(fileobj=io.BytesIO(response.content)) as archive:
        return {
            each.name: (archive.extractfile(each).read(), each.mode) if each.isfile() else each.linkname
            for each in archive
        }


def test_a_steps_page_shows_what_it_changed(coded):
    coded(
        "echo 'x = 1' > a; touch gone",
        r"echo 'x = 2' > a; chmod 755 a; rm gone; mkdir -m 700 empty full; printf '\0' > full/b; ln -s /etc l",
        "true",
    )
    page = coded.get("steps/2/")
    assert changed(page.text) == ["−x = [1]", "+x = [2]"]
    for fact in (
        "After: executable, mode 755",
        "empty New After: folder, mode 700 full/b New After: not UTF-8 text, 1 byte",
        "gone Deleted The file is empty. l New After: link to /etc",
    ):
        assert fact in words(page)
    assert "4 added, 1 changed, 1 removed" in coded.get("").text
    assert "This step changed no files." in words(coded.get("steps/3/"))


def test_files_are_browsed_and_downloaded_as_they_were_at_any_step(coded):
    coded("mkdir src; echo one > 'src/a #1&?.html'", "echo '<script>' | tee src/a*")
    folder = coded.client.get(link(coded.client.get(link(coded.get("steps/1/"), "Browse the files")), "src/"))
    file = coded.client.get(link(folder, "a #1"))
    assert ([text for *_, text in rows(file.text)], coded.client.get(link(file, "Download")).content) == (
        ["one"],
        b"one\n",
    )
    latest = coded.get("workspace/download/", path="./src/a #1&?.html")
    assert (latest.content, latest["Content-Type"]) == (b"<script>\n", "application/octet-stream")
    assert (latest["Content-Disposition"].split(";")[0], "sandbox" in latest["Content-Security-Policy"]) == (
        "attachment",
        True,
    )
    assert "This folder is empty" in coded.get("workspace/", step=0).text


def test_an_archive_keeps_modes_links_and_empty_folders(coded, monkeypatch):
    coded(r"mkdir -p d/empty; echo a >d/run; chmod 750 d/run; ln -s ../x d/l; echo a > $(printf 'x\377'); chmod 600 x*")
    expected = {"d": "", "d/empty": "", "d/run": (b"a\n", 0o750), "d/l": "../x"}
    assert members(coded.get("workspace/download/", path="d")) == expected
    assert members(coded.get("workspace/download/"))[r"workspace/x\xff"] == (b"a\n", 0o600)
    monkeypatch.setattr(workspace, "MAX_ARCHIVE_BYTES", 1)
    assert "An archive may hold" in coded.get("workspace/download/").text


def test_secrets_are_masked_in_names_texts_links_and_downloads(coded, cast, api):
    patterns.add(cast.ada, r"sk-\w+")
    run = coded("mkdir sk-dir; echo 'key sk-text' | tee sk-dir/sk-one > sk-dir/sk-two; ln -s sk-target l")
    second = f"{MASK}/{MASK} (2)"
    responses = [coded.get("steps/1/"), *(coded.get("workspace/", path=path) for path in ("", MASK, second, "l"))]
    responses += [api("val").get(f"/runs/{run.id}/{route}") for route in ("workspace", "steps/1/changes")]
    assert [(each.status_code, "sk-" in each.text) for each in responses] == [(200, False)] * 7
    assert coded.get("workspace/download/", path=second).text == f"key {MASK}\n"
    assert "sk-" not in repr(members(coded.get("workspace/download/")))
    assert coded.get("workspace/", path="sk-dir").status_code == 404


def test_a_secret_that_a_file_indents_is_masked_in_downloads_and_in_what_a_tool_reads(coded, engine):
    @tool(effect="workspace", secret=["key"])
    def configure(key: str, call: ToolCall) -> None:
        (call.workspace / "a.yaml").write_text(f"key: |\n{textwrap.indent(key, '  ')}\n")

    coded.run = engine.run(calling((configure, {"key": "first-half\nsecond-half"}), (look, {})))
    assert coded.get("workspace/download/", path="a.yaml").text == f"key: |\n  {MASK}\n  {MASK}\n"
    assert "-half" not in repr(members(coded.get("workspace/download/"))) + coded.get("steps/2/").text


def test_a_long_file_is_read_in_parts_and_a_huge_one_is_only_described(coded, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ROOM", 6000)
    monkeypatch.setattr(workspaces, "MAX_SHOWN_BYTES", 1000)
    coded("seq 100 > long; seq 1000 > huge")
    parts = list(every_page(coded.client, coded.get("workspace/", path="long")))
    assert ([int(text) for part in parts for *_, text in rows(part.text)], len(parts)) == (list(range(1, 101)), 3)
    step = list(every_page(coded.client, coded.get("steps/1/")))
    assert (sum(len(changed(part.text)) for part in step), "After: 3,893 bytes" in words(step[0])) == (100, True)


def test_a_page_reads_only_the_files_that_it_shows(coded, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ROOM", 6000)
    coded("for n in $(seq 300); do echo $n > $n; done")
    with CaptureQueriesContext(connection) as queries:
        step, folder = coded.get("steps/1/"), coded.get("workspace/", page=2)
    assert sum("runs_blob" in each["sql"] for each in queries) < 20
    assert ("diff of 300 files is too long" in step.text, "201 to 300 of 300" in folder.text) == (True, True)


def test_the_api_lists_files_and_changes_and_serves_content(coded, api):
    run = coded("mkdir d; echo one > d/a; ln -s d/a l", "echo two > d/a; rm l")
    val, base = api("val"), f"/runs/{run.id}"
    first = val.get(f"{base}/workspace", step=1, limit=2).json()
    [last] = val.items(f"{base}/workspace", step=1, cursor=first["next"])
    assert ([each["path"] for each in first["items"]], last["kind"], last["target"]) == (["d", "d/a"], "link", "d/a")
    edited, removed = val.items(f"{base}/steps/2/changes")
    assert (edited["before"]["text"], edited["after"]["text"], removed["after"]) == ("one\n", "two\n", None)
    assert val.send("get", f"{base}/workspace/download?step=1&path=d/a").content == b"one\n"
    assert "is a link" in problem(val.send("get", f"{base}/workspace/download?step=1&path=l"), 422)
    for query in ("path=../d", "path=l", "step=3"):
        problem(val.send("get", f"{base}/workspace?{query}"), 404)


def test_a_fork_has_the_tab_and_the_changes_of_the_steps_that_it_copied(coded, engine, cast):
    run = coded("echo one > a", "echo two > a")
    coded.run = forking.fork(cast.opal, run.id, forking.ForkOptions(2))
    page = coded.get("steps/1/")
    assert (changed(page.text), 'id="tab-workspace"' in page.text) == (["+one"], True)
