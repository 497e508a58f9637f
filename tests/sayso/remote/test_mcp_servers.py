"""`mcp_tools` against the makers' reference servers, and against the quirks of others."""

import asyncio
import os
from contextlib import closing

import pytest
from mcp.types import CallToolResult

from sayso import Agent, Retryable, ToolCall, codec, mcp_tools
from sayso.exceptions import DefinitionError
from sayso.remote.mcp_calls import value_of
from tests.support.engine import ALLOW_ALL, Script, call, events, history, in_thread, output
from tests.support.mcp_servers import ledger_in, quirky_server, reference_server
from tests.support.services import wait_for


def use(tool, **args):
    return asyncio.run(tool(tool.signature.validate(args), ToolCall(key="k")))


@pytest.fixture
def quirky(tmp_path):
    with closing(mcp_tools(quirky_server(tmp_path))) as tools:
        yield tools


def test_the_filesystem_server_reads_at_once_and_writes_after_an_approval(engine, tmp_path):
    (photo := tmp_path / "photo.png").write_bytes(os.urandom(300_000))
    (notes := tmp_path / "Köln.txt").write_text("one\ntwo\n")
    reads = {"read_text_file": "read", "read_media_file": "read"}
    with closing(mcp_tools(reference_server("filesystem", tmp_path), reads)) as tools:
        script = Script(
            call("read_text_file", path=str(notes), head="1"),
            call("read_media_file", path=str(photo)),
            call("write_file", path=str(notes), content="three"),
            "Done.",
        )
        run = engine.run(Agent("filer", model=script.model, tools=tools))
        assert notes.read_text() == "one\ntwo\n"
        engine.decide("abe", "approve")
        assert (output(engine.work(run)), notes.read_text()) == ("Done.", "three")
    assert script.told[0] == {"content": "one"}
    [image] = history(run).steps[3].outcome["result"]["content"]
    assert (image["name"], image["media_type"], image["size"]) == ("image.png", "image/png", 300_000)


def test_the_everything_server_gives_every_kind_of_result(caplog):
    with closing(mcp_tools(reference_server("everything", "stdio"))) as tools:
        assert "5" in use(tools["get-sum"], a="2", b=3)
        assert use(tools["get-structured-content"], location="Chicago").keys() >= {"temperature"}
        assert use(tools["get-tiny-image"])[1].data.startswith(b"\x89PNG")
        assert b"blob" in use(tools["get-resource-reference"], resourceType="Blob")[1].data
        assert [tool.name for tool in tools if tool.untrusted] == ["gzip-file-as-resource"]
    [warning] = [record.getMessage() for record in caplog.records if record.name == "sayso.remote.mcp"]
    assert ("simulate-research-query" in warning, "MCP task" in warning) == (True, True)


def test_a_tool_that_cannot_be_used_costs_only_itself_and_says_why(tmp_path, caplog):
    with closing(mcp_tools(quirky_server(tmp_path), {"broken": "read"})) as tools:
        assert use(tools["pay"], amount="1", account="a-b.c") == {
            "amount": 1,
            "account": "a-b.c",
            "_content": "pay ran",
        }
        for name, reason in {"broken": "not valid JSON Schema", "garbled": "an object", "research": "MCP task"}.items():
            assert (name in [tool.name for tool in tools], f"{name!r} of the MCP server" in caplog.text) == (
                False,
                True,
            )
            with pytest.raises(DefinitionError, match=reason):
                tools[name]


def test_names_that_would_be_alike_are_told_apart(quirky):
    assert (len({tool.name for tool in quirky}), quirky["a_b"].name) == (len(quirky), "a_b")


def test_a_tool_that_reaches_the_open_world_taints_the_run(engine, quirky, tmp_path):
    script = Script(call("pay", amount=1), call("browse"), call("pay", amount=2))
    engine.run(Agent("payer", model=script.model, tools=quirky), policies=ALLOW_ALL)
    assert ledger_in(tmp_path) == ["start", 'pay {"amount": 1}', "browse {}"]
    assert [each.approval.tool for each in engine.pending()] == ["pay"]


@pytest.mark.parametrize(
    ("options", "untrusted"),
    [
        ({"untrusted": False}, []),
        ({"options": {"browse": {"untrusted": False}}}, []),
        ({"untrusted": True}, ["browse", "local"]),
    ],
)
def test_the_users_word_on_trust_outranks_the_servers_hint(tmp_path, options, untrusted):
    with closing(mcp_tools(quirky_server(tmp_path), only=["browse", "local"], **options)) as tools:
        assert [tool.name for tool in tools if tool.untrusted] == untrusted


@pytest.mark.parametrize("serial", [False, True])
def test_a_replys_reads_share_one_server_whether_or_not_it_takes_them_together(engine, tmp_path, serial):
    os.mkfifo(tmp_path / "brake")
    script = Script([call("wait"), call("local", page=1), call("local", page=2)], "Done.")
    with closing(
        mcp_tools(quirky_server(tmp_path, *["--serial"] * serial), {"wait": "read", "local": "read"})
    ) as tools:
        engine.load(agent := Agent("reader", model=script.model, tools=[tools["wait"], tools["local"]]))
        working = in_thread(engine.work, run := engine.start(agent))
        if not serial:
            wait_for(lambda: len(events(run, "call.succeeded")) == 2, "the reads after the slow one")
        (tmp_path / "brake").write_text("")
        working.result(60)
    assert ([each.get("page") for each in script.told], ledger_in(tmp_path).count("start")) == ([None, 1, 2], 1)
    assert [step.attempts for step in history(run).steps] == [1] * 5


def test_a_server_that_is_silent_during_a_read_is_not_restarted(tmp_path):
    os.mkfifo(tmp_path / "brake")
    impatient = {"local": {"timeout": 0.2}}
    with closing(mcp_tools(quirky_server(tmp_path, "--serial"), {"wait": "read"}, options=impatient)) as tools:
        reading = in_thread(use, tools["wait"])
        wait_for(lambda: "wait {}" in ledger_in(tmp_path), "the read")
        with pytest.raises(Retryable):
            use(tools["local"])
        assert not reading.done()
        (tmp_path / "brake").write_text("")
        assert reading.result(60) == {"_content": "wait ran"}
    assert ledger_in(tmp_path) == ["start", "wait {}"]


@pytest.mark.parametrize(
    ("structured", "texts", "value"),
    [
        ({"n": 1}, ['{\n  "n": 1\n}'], {"n": 1}),
        ({"result": "one"}, ["one"], "one"),
        ({"result": [1, {"a": 2}]}, ["1", '{"a": 2}'], [1, {"a": 2}]),
        ({"n": 1}, ['{"n": 1}', "Only the first page."], {"n": 1, "_content": "Only the first page."}),
        ({"result": 1}, ["It is an estimate."], {"result": 1, "_content": "It is an estimate."}),
    ],
)
def test_text_beside_structured_content_is_kept_unless_it_only_repeats_it(structured, texts, value):
    content = [{"type": "text", "text": text} for text in texts]
    assert value_of(CallToolResult.model_validate({"content": content, "structuredContent": structured})) == value


def test_a_long_number_is_shown_as_the_server_gets_it(quirky, tmp_path):
    [local] = (each for each in quirky if each.name == "local")
    args = codec.loads('{"n": 2.123456789012345678}')
    use(local, **args)
    assert ledger_in(tmp_path)[-1] == f"local {codec.as_text(local.signature.validate(args))}"
