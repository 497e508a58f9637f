"""The proxy, between the official MCP client and real servers."""

import asyncio
import math
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx
import pytest
import sayso_client
from mcp import Client, StdioServerParameters
from sayso_client.cli import main
from sayso_client.mcp import gating
from sayso_client.mcp.gating import Gate
from sayso_client.mcp.proxy import proxy
from sayso_client.mcp.upstream import Declared, Upstream

from tests.support.engine import ALLOW_ALL
from tests.support.services import wait_for

PROXY = [sys.executable, "-m", "sayso_client", "mcp"]
TILL = [sys.executable, "-m", "tests.client.till"]


@pytest.fixture(autouse=True)
def every_answer_is_prompt(monkeypatch):
    monkeypatch.setattr(gating, "PROMPT_SECONDS", math.inf)


def git(repository, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", "-C", repository, *identity, *words], text=True)


@pytest.fixture
def repository(tmp_path):
    git(tmp_path, "init", "-q", "-b", "main")
    git(tmp_path, "commit", "-q", "--allow-empty", "-m", "First")
    return str(tmp_path)


def text(result):
    return "\n".join(part.text for part in result.content)


def off_loop(function, *args, **options):
    return asyncio.to_thread(function, *args, **options)


@asynccontextmanager
async def in_process(client, upstream, wait=0):
    gate = Gate(client, upstream, Declared(atomic=["*.safely"]), scope="test", thread=os.urandom(8).hex(), wait=wait)
    async with Client(await proxy(upstream, gate)) as session:
        yield session


def test_git_over_stdio_runs_a_decision_that_outlasted_the_client_once(client, desk, repository):
    words = [*PROXY, "--read", "git_status", "--", sys.executable, "-m", "mcp_server_git", "--repository", repository]

    async def use():
        async with Client(StdioServerParameters(command=words[0], args=words[1:], env=dict(os.environ))) as session:

            def branch(name):
                return session.call_tool("git_create_branch", {"repo_path": repository, "branch_name": name})

            assert "git_commit" in [tool.name for tool in (await session.list_tools()).tools]
            assert "On branch main" in text(await session.call_tool("git_status", {"repo_path": repository}))

            impatient = asyncio.create_task(branch("asked"))
            await off_loop(desk.waiting)
            impatient.cancel()
            await asyncio.wait([impatient])
            await session.list_tools()
            await off_loop(desk.decide, "edit", args={"repo_path": repository, "branch_name": "edited"})
            picked_up = await branch("asked")
            assert (picked_up.is_error, "A person edited" in text(picked_up)) == (False, True)

            desk.soon("reject", reason="No more branches")
            refused = await branch("another")
            assert (refused.is_error, "No more branches" in text(refused)) == (True, True)

    asyncio.run(use())
    assert git(repository, "branch", "--format=%(refname:short)").split() == ["edited", "main"]
    assert desk.steps()[:2] == [("git_status", "done"), ("git_create_branch", "done")]


def hang_up_and_call_again(url, desk, brake):
    """A client with a session, whose timeout closes the connection and cancels nothing."""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "plain", "version": "1"}}
    pay = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "pay", "arguments": {"amount": 7}}}
    headers = {"Authorization": "Bearer open", "Accept": "application/json, text/event-stream"}
    with httpx.Client(headers=headers, timeout=60) as http:
        opened = http.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
        http.headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
        http.post(url, json={"jsonrpc": "2.0", "method": "notifications/initialized"})
        os.mkfifo(brake)
        with http.stream("POST", url, json=pay | {"id": 2}) as answer, brake.open("w"):
            answer.close()
            http.post(url, json={"jsonrpc": "2.0", "id": 3, "method": "ping"})
        brake.unlink()
        wait_for(lambda: ("pay", "running") not in desk.steps(), "the report")
        assert '"paid":7' in http.post(url, json=pay | {"id": 4}).text


def test_http_on_both_sides_with_a_token_and_a_restart_of_the_proxy(client, desk, tmp_path):
    """The proxy under test reaches the till through a second one, which serves HTTP as another agent."""
    desk.engine.set_policies("policies: [{name: inner, agents: [inner], then: allow}]")
    words = [*PROXY, "--agent", "inner", "--listen", "0", "--", *TILL, tmp_path / "ledger"]
    env = os.environ | {"SAYSO_PROXY_TOKEN": "open"}

    async def use(url):
        upstream = Upstream([url], {"Authorization": "Bearer open"})
        async with in_process(client, upstream) as session:
            assert (await session.read_resource("till://hours")).contents[0].text == "9 to 5"
            assert (await session.get_prompt("greet", {"name": "Ana"})).messages[0].content.text == "Greet Ana"
            for _ in range(2):
                assert "has not run yet" in text(await session.call_tool("pay", {"amount": 5}))
        await off_loop(desk.decide, "approve")
        async with in_process(client, upstream) as restarted:
            paid = await restarted.call_tool("pay", {"amount": 5})
            assert paid.structured_content == {"paid": 5, "sayso_variables": []}
            assert "has not run yet" in text(await restarted.call_tool("pay", {"amount": 5}))
        await upstream.close()

    with subprocess.Popen(words, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stderr.readline())[0]
            assert httpx.post(url, json={}).status_code == 401
            asyncio.run(use(url))
            hang_up_and_call_again(url, desk, tmp_path / "brake")
        finally:
            process.terminate()
    assert (tmp_path / "ledger").read_text() == "5\n7\n"


def test_a_server_that_dies_in_a_write_is_started_again_and_the_write_is_not(client, desk, tmp_path):
    desk.engine.set_policies(ALLOW_ALL)

    async def use():
        upstream = Upstream([*TILL, str(tmp_path / "ledger")], {})
        async with in_process(client, upstream) as session:
            assert "may have taken effect" in text(await session.call_tool("pay", {"amount": 13}))
            assert "not known yet" in text(await session.call_tool("pay", {"amount": 13}))
            async with in_process(sayso_client.Client(token="revoked", agent="support"), upstream) as cut_off:
                assert "may have taken effect" in text(await cut_off.call_tool("pay", {"amount": 13}))
            await off_loop(desk.decide, "happened", result="It is in the drawer")
            assert "It is in the drawer" in text(await session.call_tool("pay", {"amount": 13}))
            assert not (await session.call_tool("pay", {"amount": 1})).is_error
            assert "not valid" in text(await session.call_tool("pay", {"amount": "many"}))
            assert "may have taken effect" in text(await session.call_tool("close", {}))
            assert "may have taken effect" not in text(await session.call_tool("close.safely", {}))
            assert "no tool called" in text(await session.call_tool("steal", {}))
        gate = Gate(client, upstream, Declared(), scope="test", thread="left", wait=0)
        assert "hung up" in text(await gate.call("pay", {"amount": 2}, has_left=lambda: asyncio.sleep(0, True)))
        await upstream.close()

    asyncio.run(use())
    assert (tmp_path / "ledger").read_text() == "13\n1\n"
    assert desk.steps()[:4] == [("pay", "done"), ("pay", "done"), ("close", "unknown"), ("close_safely", "failed")]


def test_no_answer_and_no_strange_answer_runs_the_tool(impostors, tmp_path):
    async def use():
        upstream = Upstream([*TILL, str(tmp_path / "ledger")], {})
        for client in impostors:
            async with in_process(client, upstream) as session:
                assert "did not run" in text(await session.call_tool("pay", {"amount": 30}))
        await upstream.close()

    asyncio.run(use())
    assert not (tmp_path / "ledger").exists()


def test_mistakes_are_named(client, capsys):
    for words, message in [
        (["--", "/no/such/server"], "/no/such/server is not there"),
        (["--listen", "eighty", "--", "x"], "HOST:PORT"),
        (["--listen", "0.0.0.0:0", "--", "x"], "SAYSO_PROXY_TOKEN"),
        (["--header", "A: $NOT_SET", os.environ["SAYSO_URL"]], "NOT_SET"),
        ([os.environ["SAYSO_URL"] + "/healthz/none"], "is not there"),
    ]:
        assert main(["mcp", *words]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.full
def test_a_call_that_was_sent_back_is_put_to_a_person_again(client, desk, tmp_path):
    async def use():
        upstream = Upstream([*TILL, str(tmp_path / "ledger")], {})
        async with in_process(client, upstream) as session:
            for decision, told in (("revise", "call again: Count it first."), ("approve", "paid")):
                assert "has not run yet" in text(await session.call_tool("pay", {"amount": 5}))
                await off_loop(desk.decide, decision, reason="Count it first.")
                assert told in text(await session.call_tool("pay", {"amount": 5}))
        await upstream.close()

    asyncio.run(use())
    assert (tmp_path / "ledger").read_text() == "5\n"
