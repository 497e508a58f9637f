"""A newcomer's first minutes: `sayso init`, and the commands that it prints."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from console import starter
from people.refusals import Invalid
from tests.support.processes import await_ready
from tests.support.services import JsonServer, wait_for
from tests.system.caller import Caller
from tests.system.recordings import chat_completion


class Endpoint(JsonServer):
    """Asks for a refund, and then repeats its result."""

    def answer(self, path, body):
        if (path, body["model"]) != ("/v1/chat/completions", "mine"):
            return 404, {"error": {"message": "Not here"}}
        if (last := body["messages"][-1])["role"] == "tool":
            return 200, chat_completion({"role": "assistant", "content": last["content"]})
        function = {"name": "refund", "arguments": json.dumps({"order_id": "1001", "amount": 480})}
        call = {"id": "c", "type": "function", "function": function}
        return 200, chat_completion({"role": "assistant", "tool_calls": [call]})


def test_the_printed_commands_lead_to_an_approved_refund(blank):
    printed = [shlex.split(line)[1:] for line in re.findall(r"(?m)^  (sayso .*)", blank.sayso("init"))]
    evaluate, add_admin, serve, import_policies, run = printed
    assert not (blank.folder / "data").exists()
    keyless = {name: value for name, value in blank.env.items() if not name.startswith("OPENAI_")}
    alone = keyless | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "sayso.testing.plugin"}
    blank.env = keyless
    tests = subprocess.run([sys.executable, "-m", "pytest"], cwd=blank.folder, env=alone, capture_output=True)
    assert b"2 passed" in tests.stdout, tests.stdout
    assert "1 of 1 cases passed" in blank.sayso(*evaluate)

    with Endpoint() as endpoint:
        blank.env |= {"OPENAI_BASE_URL": f"{endpoint.url}/v1", "OPENAI_API_KEY": "any", "OPENAI_MODEL": "mine"}
        serve.remove("--reload")  # It has a test of its own.
        assert "sayso " + " ".join(add_admin) in await_ready(blank.spawn(*serve)).log.read_text()
        blank.sayso(*add_admin)
        blank.sayso(*import_policies)
        admin, following = Caller(blank.api(blank.sayso("token", "add", "name"))), blank.spawn(*run)
        [approval] = wait_for(lambda: admin.every("/approvals", state="pending"), "the approval")
        admin.decide(approval)
        assert following.wait(60) == 0
    assert '"refunded": 480' in following.log.read_text()
    assert f"{blank.url}/approvals/{approval['id']}/" in following.log.read_text()


def test_a_file_in_the_way_stops_it_before_anything_is_written(tmp_path):
    (tmp_path / "policies.yaml").write_text("mine")
    with pytest.raises(Invalid, match=r"already has policies\.yaml"):
        starter.write_to(tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"policies.yaml": "mine"}


def test_a_second_time_it_writes_only_what_is_missing_and_keeps_a_gitignore(tmp_path):
    folder = tmp_path / "new" / "shop"
    starter.write_to(folder)
    assert starter.ignores_data(folder)
    (folder / "agents.py").unlink()
    (folder / ".gitignore").write_text("dist/\n")

    assert starter.write_to(folder) == ["agents.py"]
    assert not starter.ignores_data(folder)


def test_a_folder_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "shop").touch()
    with pytest.raises(Invalid, match=r"Cannot write to .*shop"):
        starter.write_to(tmp_path / "shop")


@pytest.mark.parametrize(("module", "package"), [("pytest", "pytest"), ("openai", "'pydantic-ai-slim[openai]'")])
def test_it_says_what_to_install(module, package, tmp_path, monkeypatch, capsys):
    from console.management.commands.init import Command

    monkeypatch.setitem(sys.modules, module, None)
    Command().handle(folder=str(tmp_path))
    assert f"pip install {package} " in capsys.readouterr().out
