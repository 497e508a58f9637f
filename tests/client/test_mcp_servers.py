"""The proxy in front of the makers' reference servers, and of the quirks of others."""

import asyncio
import math
import os
from contextlib import asynccontextmanager

import pytest
from mcp import Client
from sayso_client.mcp import gating, upstream
from sayso_client.mcp.proxy import proxy
from sayso_client.mcp.upstream import Declared

from tests.support.engine import ALLOW_ALL
from tests.support.mcp_servers import ledger_in, quirky_server, reference_server
from tests.support.services import wait_for


@pytest.fixture
def through(client, desk):
    """Runs `use(session)` with the official client, connected to a proxy of this command. Policies allow all."""
    desk.engine.set_policies(ALLOW_ALL)

    @asynccontextmanager
    async def session(command, declared):
        server = upstream.Upstream(command, {})
        gate = gating.Gate(client, server, declared, scope="test", thread=os.urandom(8).hex(), wait=0)
        try:
            async with Client(await proxy(server, gate), mode="legacy") as connected:
                yield connected
        finally:
            await server.close()

    def run(command, use, **declared):
        async def main():
            async with session(command, Declared(**declared)) as connected:
                return await use(connected)

        return asyncio.run(main())

    return run


def text(result):
    return "\n".join(part.text for part in result.content if part.type == "text")


def test_the_filesystem_server_writes_once_and_only_after_an_approval(through, desk, tmp_path):
    desk.engine.set_policies("policies: []")
    (file := tmp_path / "Köln.txt").write_text("one")
    edit = {"path": str(file), "edits": [{"oldText": "one", "newText": "one more"}]}

    async def use(session):
        assert text(await session.call_tool("read_text_file", {"path": str(file), "head": "1"})) == "one"
        assert "has not run yet" in text(await session.call_tool("edit_file", edit))
        await asyncio.to_thread(desk.decide, "approve")
        assert not (await session.call_tool("edit_file", edit)).is_error

    through(reference_server("filesystem", tmp_path), use, read=["read_*"])
    assert (file.read_text(), desk.steps()) == ("one more", [("read_text_file", "done"), ("edit_file", "done")])


def test_the_everything_server_works_without_its_task_and_without_saysos_settings(through):
    async def use(session):
        names = [tool.name for tool in (await session.list_tools()).tools]
        assert ("echo" in names, "simulate-research-query" in names) == (True, False)
        assert "no tool called" in text(await session.call_tool("simulate-research-query", {"topic": "tea"}))
        assert "image" in [part.type for part in (await session.call_tool("get-tiny-image", {})).content]
        environment = text(await session.call_tool("get-env", {}))
        assert ("XDG_STATE_HOME" in environment, "SAYSO_" in environment) == (True, False)
        assert os.environ["SAYSO_TOKEN"] not in environment

    through(reference_server("everything", "stdio"), use, read=["get-*"])


def test_a_write_whose_result_breaks_its_output_schema_is_done_and_its_result_arrives(through, desk, tmp_path):
    result = through(
        quirky_server(tmp_path), lambda session: session.call_tool("pay", {"amount": "5", "account": None})
    )
    assert (result.is_error, text(result), result.structured_content) == (
        False,
        "pay ran",
        {"amount": 5, "account": None},
    )
    assert desk.steps() == [("pay", "done")]


def test_a_tool_that_cannot_be_used_costs_only_itself(through, tmp_path, caplog):
    async def use(session):
        assert "not valid JSON Schema" in text(await session.call_tool("broken", {}))
        assert "not valid" in text(await session.call_tool("pay", {"amount": 0}))
        assert text(await session.call_tool("local", {})) == "local ran"
        return {tool.name for tool in (await session.list_tools()).tools}

    assert through(quirky_server(tmp_path), use).isdisjoint({"garbled", "research"})


def test_names_that_would_be_alike_are_told_apart(through, desk, tmp_path):
    names = ["a_b", "a.b", "report_" * 10 + "daily", "report_" * 10 + "weekly"]

    async def use(session):
        return [text(await session.call_tool(name, {})) for name in names]

    assert through(quirky_server(tmp_path), use) == [f"{name} ran" for name in names]
    assert len({tool for tool, _ in desk.steps()}) == 4


@pytest.mark.parametrize(("declared", "runs"), [({}, False), ({"trusted": ["browse"]}, True)])
def test_a_tool_that_reaches_the_open_world_taints_the_thread_unless_it_is_trusted(through, tmp_path, declared, runs):
    async def use(session):
        await session.call_tool("browse", {})
        await session.call_tool("pay", {"amount": 5})

    through(quirky_server(tmp_path), use, **declared)
    assert ('pay {"amount": 5}' in ledger_in(tmp_path)) == runs


def test_an_error_with_the_code_of_a_closed_connection_does_not_cut_off_anothers_write(through, desk, tmp_path):
    os.mkfifo(tmp_path / "brake")

    async def use(session):
        writing = asyncio.create_task(session.call_tool("wait", {}))
        await asyncio.to_thread(wait_for, lambda: "wait {}" in ledger_in(tmp_path), "the write")
        assert "Too many requests" in text(await session.call_tool("busy", {}))
        assert text(await session.call_tool("local", {})) == "local ran"
        await asyncio.to_thread((tmp_path / "brake").write_text, "")
        return text(await writing)

    assert through(quirky_server(tmp_path), use, read=["busy"]) == "wait ran"
    assert (desk.steps()[0], ledger_in(tmp_path).count("start")) == (("wait", "done"), 1)


def test_a_retry_after_a_slow_write_gets_its_result_and_only_a_further_call_runs_again(through, tmp_path, monkeypatch):
    async def use(session):
        monkeypatch.setattr(gating, "PROMPT_SECONDS", 0)
        await session.call_tool("pay", {"amount": 5})  # A client that has timed out in silence throws this away.
        monkeypatch.setattr(gating, "PROMPT_SECONDS", math.inf)
        retried = text(await session.call_tool("pay", {"amount": 5}))
        assert (retried.startswith("pay ran"), "not run again" in retried, len(ledger_in(tmp_path))) == (True, True, 2)
        assert text(await session.call_tool("pay", {"amount": 5})) == "pay ran"

    through(quirky_server(tmp_path), use)
    assert ledger_in(tmp_path).count('pay {"amount": 5}') == 2


def test_a_call_long_after_a_slow_write_is_a_new_one(through, tmp_path, monkeypatch):
    monkeypatch.setattr(gating, "PROMPT_SECONDS", 0)
    monkeypatch.setattr(gating, "RETRY_SECONDS", -1)

    async def use(session):
        return [text(await session.call_tool("pay", {"amount": 5})) for _ in range(2)]

    assert through(quirky_server(tmp_path), use) == ["pay ran"] * 2
