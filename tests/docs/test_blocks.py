"""Every fenced block goes through the parser that would read it. Python is run, in `test_programs`."""

import json
import logging
import re
import shutil
import subprocess
from dataclasses import fields

import pytest
import yaml
from django.urls import resolve

from approvals.audit import seals
from approvals.notifications.channels.webhook import WebhookEvent
from approvals.notifications.outbox import FOR_WEBHOOKS
from approvals.policies import files
from approvals.policies.conditions import evaluation
from approvals.policies.rules import Then
from console import logs
from evaluation.cases import files as cases
from runs.actions.schemas import ActionOut, MessageChangesIn
from runs.states import State, Wait
from runs.streaming import events
from runs.streaming.responses import frame
from tests.docs import shell
from tests.docs.pages import BLOCKS, ROOT, TUTORIAL, Block
from tests.support import ag_ui, product
from tests.support.fixtures import need


def a_case(block):
    [read] = cases.parse(block.text, ROOT / block.page)
    assert isinstance(read, cases.LoadedCase), str(read)


def conditions(block):
    for line in block.text.splitlines():
        evaluation.check(line, yes_or_no=True)


def prometheus(block):
    promtool = need(shutil.which("promtool"), "promtool", "It is in Debian's and Homebrew's `prometheus`.")
    subprocess.run([promtool, "check", "config", "--syntax-only", "/dev/stdin"], input=block.text.encode(), check=True)


def a_workflow(block):
    for job in yaml.safe_load(block.text)["jobs"].values():
        for step in job["steps"]:
            shell.check(Block(block.page, block.line, "sh", step.get("run", "")))


def mcp_servers(block):
    for server in json.loads(block.text)["mcpServers"].values():
        product.parser(server["command"]).parse_args(server["args"])


def an_ag_ui_agent(block):
    use = 'const made = supportAgent({ sayso: "", token: "T" }); console.log(made.url, made.headers.Authorization);'
    path, authorization = ag_ui.printed_by(block.text + use).split(maxsplit=1)
    assert (resolve(path).url_name, authorization) == ("run_ag_ui", "Bearer T\n")


def a_webhook(block):
    body = json.loads(block.text)
    assert list(body) == [each.name for each in fields(WebhookEvent)]
    assert body["type"] in FOR_WEBHOOKS


def a_log_line(block):
    record = logging.makeLogRecord({"run": "r", "name": "shop", "exc_info": (KeyError, KeyError(), None)})
    assert json.loads(block.text).keys() == json.loads(logs.Json().format(record)).keys()


def message_changes(block):
    MessageChangesIn.model_validate(json.loads(block.text)["message_changes"])


def a_seal(block):
    assert seals.SEAL_PATTERN.fullmatch(block.text.strip())


def naming(*states):
    def check(block):
        assert set(states) <= set(re.findall(r"\w+", block.text))

    return check


def a_stream(block):
    for sent in block.text.strip().split("\n\n")[1:]:
        fields = dict(line.split(": ", 1) for line in sent.splitlines())
        kind, position = getattr(events, fields["event"].title()), events.Position.parse(fields["id"])
        assert frame(kind(str(position), **json.loads(fields["data"]))).decode() == f"{sent}\n\n"


CHECKS = [
    ("sh", "", shell.check),
    ("cel", "", conditions),
    ("yaml", "policies:", lambda block: files.parse(block.text)),
    ("yaml", "name: Policies", a_workflow),
    ("yaml", "format:", a_case),
    ("yaml", "rule_files:", prometheus),
    ("js", "import { HttpAgent }", an_ag_ui_agent),
    ("json", '{"mcpServers"', mcp_servers),
    ("json", '{"type"', a_webhook),
    ("json", '{"time"', a_log_line),
    ("json", '{"message_changes"', message_changes),
    ("text", "sayso-seal-", a_seal),
    ("text", "GET /api/v1/runs/RUN/stream", a_stream),
    ("text", "queued ->", naming(*State, *Wait)),
    ("text", "pending ->", naming(*ActionOut.model_fields["state"].description.split(", "))),
    ("text", "propose ->", naming(*Then)),
]


def check(block):
    fitting = [each for language, start, each in CHECKS if block.language == language and block.text.startswith(start)]
    assert fitting, f"Nothing checks the block at {block}. Give it a language, or add a check for its kind."
    fitting[0](block)


def is_run_elsewhere(block):
    return block.language == "python" or (block.page, block.language) == (TUTORIAL.name, "text")


@pytest.mark.parametrize("block", [block for block in BLOCKS if not is_run_elsewhere(block)], ids=str)
def test_a_block_is_what_the_product_reads_or_writes(block):
    check(block)


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("", "sayso doctor", "Nothing checks"),
        ("yaml", "polices: []", "Nothing checks"),
        ("sh", "cd shop && sayso sevre agents.py", "no command"),
        ("sh", "export TOKEN=$(sayso token add ada --weeks 2)", "--weeks"),
        ("sh", "docker compose exec web sh -c 'sayso backup >&2'", "required: file"),
        ("sh", "sayso serve --rel", "start of a flag"),
        ("sh", "python examples/nothing.py", "no examples/nothing.py"),
        ("sh", """curl $SAYSO_URL/api/v1/runs --json '{"agent": "a", "input": 1, "lables": {}}'""", "lables"),
    ],
)
def test_a_wrong_block_is_caught(language, text, complaint):
    with pytest.raises(Exception, match=complaint):
        check(Block("README.md", 1, language, text))
