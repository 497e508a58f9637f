"""The hook in the real Claude Code, which the Agent SDK bundles. Its model is a stand-in that asks for one command."""

import json
import os
import pty
import shlex
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import claude_agent_sdk
import pytest

from tests.support.services import wait_for

CLAUDE = Path(claude_agent_sdk.__file__).with_name("_bundled") / "claude"


def reply(*, calls):
    """The events of one streamed message."""
    message = {"id": os.urandom(8).hex(), "role": "assistant", "model": "m", "content": [], "usage": {}}
    if calls:
        block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": '{"command": "touch made"}'}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    events = {
        "message_start": {"message": message},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": {"output_tokens": 1}},
        "message_stop": {},
    }
    return "".join(f"event: {name}\ndata: {json.dumps({'type': name, **rest})}\n\n" for name, rest in events.items())


@pytest.fixture
def claude(client, tmp_path):
    """How to start a Claude that allows every command itself, and has the hook with `--defer`."""
    told = []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            has_result = '"tool_result"' in (conversation := json.dumps(request["messages"]))
            told.extend([conversation] if has_result else [])
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(reply(calls=request.get("tools") and not has_result).encode())

        def log_message(self, *line):
            pass

    command = shlex.join([sys.executable, "-m", "sayso_client", "hook", "claude-code", "--wait", "0", "--defer"])
    hooks = {"PreToolUse": [{"matcher": "*", "hooks": [{"type": "command", "command": command}]}]}
    permissions = {"allow": ["Bash"], "defaultMode": "default"}
    (tmp_path / ".claude").mkdir()
    (work := tmp_path / "work").mkdir()
    (tmp_path / ".claude" / "settings.json").write_text(json.dumps({"permissions": permissions, "hooks": hooks}))
    trusted = {"hasCompletedOnboarding": True, "projects": {str(work): {"hasTrustDialogAccepted": True}}}
    (tmp_path / ".claude.json").write_text(json.dumps(trusted))
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        kept = ("PATH", "SAYSO_URL", "SAYSO_TOKEN", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
        env = {name: os.environ[name] for name in kept} | {"HOME": str(tmp_path), "TERM": "xterm"}
        env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "none", "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}
        yield SimpleNamespace(env=env, folder=work, told=told)
        server.shutdown()


def test_a_headless_session_is_suspended_and_runs_the_command_when_resumed(claude, desk):
    def run(*words):
        command = [CLAUDE, "-p", "--output-format", "json", *words]
        return json.loads(subprocess.check_output(command, env=claude.env, cwd=claude.folder, stdin=subprocess.DEVNULL))

    first = run("Make the file.")
    assert (first["stop_reason"], (claude.folder / "made").exists()) == ("tool_deferred", False)
    desk.decide("approve")
    run("--resume", first["session_id"])
    assert (claude.folder / "made").exists()


def test_an_interactive_session_is_denied_even_if_a_headless_one_started_it(claude):
    def watch(screen):
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as shown:
            while shown.read(2**16):
                pass

    screen, terminal = pty.openpty()
    threading.Thread(target=watch, args=[screen], daemon=True).start()
    env = claude.env | {"CLAUDE_CODE_ENTRYPOINT": "sdk-cli", "CLAUDE_CODE_SESSION_ATTENDED": "0"}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen(
        [CLAUDE, "Make it."], env=env, cwd=claude.folder, start_new_session=True, **streams
    ) as session:
        try:
            wait_for(lambda: claude.told, "the call's result")
        finally:
            session.kill()
            os.close(terminal)
    assert ("waiting for approval" in claude.told[0], (claude.folder / "made").exists()) == (True, False)
