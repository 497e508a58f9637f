"""The tutorial, followed in order with real processes. Its model is a local server, and its reader signs in by form."""

import json
import re
import subprocess
import sys
import tomllib

import httpx

from tests.docs import shell
from tests.docs.pages import BLOCKS, ROOT, TUTORIAL
from tests.support.processes import Installation
from tests.support.recordings import chat_completion
from tests.support.services import JsonServer, wait_for

CALLS = [("get_order", {"order_id": "1001"}), ("refund", {"order_id": "1001", "amount": 480})]


class Model(JsonServer):
    def answer(self, path, body):
        self.told = [json.loads(message["content"]) for message in body["messages"] if message["role"] == "tool"]
        if len(self.told) == len(CALLS):
            return 200, chat_completion({"role": "assistant", "content": "I have refunded $480."})
        name, args = CALLS[len(self.told)]
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        return 200, chat_completion({"role": "assistant", "tool_calls": [call]})


class Reader(Installation):
    server, seen = None, ""

    def follow(self, block):
        if block.language == "text":
            for line in block.text.splitlines():
                assert " ".join(line.split()) in " ".join(self.seen.split()), self.seen
        elif block.language == "sh":
            self.seen = "".join(self.type(words) or "" for words in shell.commands(block.text))
        else:
            self.append(block)
            self.server.terminate()
            assert self.server.wait(60) == 0
            self.server = self.launch(*self.serving)

    def append(self, block):
        with (self.folder / block.file).open("a") as file:
            file.write(block.text)

    def type(self, words):
        match words:
            case ["python3", "-m", "venv", _] | [".", _] | ["pip", "install", *_]:
                pass  # The tests of packaging install it.
            case ["cd", folder]:
                self.folder /= folder
            case ["export", *variables]:
                self.env |= dict(each.split("=") for each in variables)
            case ["python", "-m", "pytest"]:
                self.pytest()
            case ["sayso", "serve", agents, "--reload"]:  # That has tests of its own, and a restart costs much less.
                self.serving = ("serve", agents)
                self.server = self.launch(*self.serving)
            case ["sayso", "user", "add", name, *_]:
                self.sign_in = {"login": name, "password": self.sayso(*words[1:]).split()[-1]}
            case ["sayso", "run", *_]:
                return self.run(self.spawn(*words[1:]))
            case ["sayso", *arguments]:
                return self.sayso(*arguments)
            case _:
                raise AssertionError(f"The reader cannot type {words}.")
        return None

    def run(self, process):
        wait_for(lambda: process.poll() is not None or "/approvals/" in process.log.read_text(), "the run")
        if link := re.search(r"http\S+/approvals/\w+/", process.log.read_text()):
            with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
                page = submit(browser, browser.get(link[0]), self.sign_in)
                assert "Refund $480.00 on order 1001" in page.text
                submit(browser, page, {"decision": "approve"})
        assert process.wait(60) == 0, process.log.read_text()
        return process.log.read_text()

    def pytest(self):
        """With the files that other pages add to the project, and under settings that must not be looked at."""
        for block in BLOCKS:
            if block.file and block.page != TUTORIAL.name:
                self.append(block)
        plugin = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"]["sayso"]
        env = self.env | {"SAYSO_DATABASE_URL": "nonsense", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        del env["SAYSO_DATA"]
        subprocess.run([sys.executable, "-m", "pytest", "-q", "-p", plugin], cwd=self.folder, env=env, check=True)
        assert not (self.folder / ".sayso").exists()


def submit(browser, page, typed):
    hidden = dict(re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', page.text))
    return browser.post(page.url, data=hidden | typed).raise_for_status()


def test_the_tutorial_leads_where_it_says(tmp_path):
    with Model() as model, Reader(tmp_path, OPENAI_BASE_URL=f"{model.url}/v1") as reader:
        for block in TUTORIAL.blocks:
            reader.follow(block)
    assert model.told == [{"id": "1001", "paid": 480}, {"refunded": 480}]
