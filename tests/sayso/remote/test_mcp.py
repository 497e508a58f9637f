import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from sayso import Agent, Retry, Retryable, ToolCall, ToolError, mcp_tools, workflow
from sayso.exceptions import DefinitionError
from tests.support.engine import ALLOW_ALL, Script, call, history, output
from tests.support.services import free_port, wait_for

GIT_SERVER = Path(sys.executable).with_name("mcp-server-git")


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def test_a_real_server_is_gated_kept_from_the_keys_and_restarted(engine, tmp_path, monkeypatch):
    (repo := tmp_path / "a repo").mkdir()
    git(repo, "init", "-b", "main")
    git(repo, "commit", "--allow-empty", "-m", "First")
    monkeypatch.setenv("SAYSO_ENCRYPTION_KEYS", "hunter2")
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    tools = mcp_tools(
        ["sh", "-c", 'echo $$ > pid; env > env; exec "$0" -r "$1"', GIT_SERVER, repo],
        effects={"git_status": "read"},
        atomic=["git_commit"],
        env={"SAYSO_SECRET_KEY": "hunter2", "GIVEN": "yes"},
        cwd=tmp_path,
    )
    with closing(tools):
        assert "GIVEN=yes" in (tmp_path / "env").read_text()
        assert "hunter2" not in (tmp_path / "env").read_text()
        assert tools["git_log"].effect == "write"  # Whatever the server's annotations say.
        here = {"repo_path": str(repo)}
        script = Script(call("git_status", **here), call("git_create_branch", branch_name="fix", **here), "Done.")
        run = engine.run(Agent("coder", model=script.model, tools=tools))
        assert "On branch main" in script.told[0]
        assert "fix" not in git(repo, "branch")

        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
        engine.decide("abe", "approve")
        assert output(engine.work(run)) == "Done."
        assert "fix" in git(repo, "branch")
        assert not history(run).steps[3].was_unknown

        # An error is "nothing happened" only from a tool that is declared atomic.
        script = Script(call("git_commit", message="Empty", **here), call("git_checkout", branch_name="no", **here))
        run = engine.run(Agent("coder", model=script.model, tools=tools), policies=ALLOW_ALL)
        assert [step.state for step in history(run).steps[1::2]] == ["failed", "unknown"]
        assert "No changes staged" in script.told[0]["error"]
        with pytest.raises(ToolError, match="outside"):
            asyncio.run(tools["git_status"]({"repo_path": str(tmp_path)}, ToolCall(key="k")))
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@contextmanager
def till(folder, port):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, Path(__file__).with_name("till.py"), str(port)], cwd=folder) as server:
        try:
            wait_for(listens, "the MCP server")
            yield
        finally:
            server.kill()


def test_over_http_a_crash_in_a_write_is_unknown_and_an_outage_is_not(engine, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}/mcp"
    with till(tmp_path, port):
        with pytest.raises(DefinitionError, match=r"effects names 'till\.pai'.*Did you mean 'till\.pay'"):
            mcp_tools(url, {"till.pai": "read"})
        tools = mcp_tools(url, prefix="eu_", headers={"X-Token": "t"}, retry=Retry(delay=60))
        [pay] = tools
        payer = workflow(lambda ctx, amount: ctx.call(pay, amount=amount), name="payer")
        crashed = engine.run(payer, 13, policies=ALLOW_ALL)
    with closing(tools):
        later = engine.run(payer, 5)
        assert [(each.approval.run_id, each.approval.tool) for each in engine.pending()] == [
            (crashed.id, "eu_till_pay")
        ]
        with pytest.raises(Retryable):
            asyncio.run(pay({"amount": 1}, ToolCall(key="k")))
        with till(tmp_path, port):
            assert output(engine.after(later, seconds=61)) == {"paid": 5}
    ledger = [json.loads(line) for line in (tmp_path / "ledger").read_text().splitlines()]
    assert ledger == [[13, f"{crashed.id}-1", "t"], [5, f"{later.id}-1", "t"]]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("no-such-server --token hunter2", {}, "no-such-server did not list its tools: .*No such file"),
        (["sh", "-c", "echo Set TOKEN first. >&2"], {}, "It said: Set TOKEN first."),
        ("", {}, "it takes a URL, or a command"),
        ("ftp://127.0.0.1/mcp", {}, "must start with https://"),
        ("sh", {"headers": {}}, "headers are for a URL"),
        ("sh", {"effects": ["a"]}, "effects must be like"),
    ],
)
def test_a_server_that_cannot_start_is_explained(target, options, message):
    with pytest.raises(DefinitionError, match=message) as raised:
        mcp_tools(target, **options)
    assert "hunter2" not in str(raised.value)


def test_importing_sayso_loads_no_client_library():
    code = "import sys, sayso; assert not {'mcp', 'httpx', 'asyncio', 'standardwebhooks'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.full
def test_a_server_s_tool_cannot_have_the_effect_workspace():
    with pytest.raises(DefinitionError, match="where there is no workspace"):
        mcp_tools([str(GIT_SERVER)], effects={"git_status": "workspace"})
