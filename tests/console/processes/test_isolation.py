"""Users' code shares a process with Sayso, and gets neither its configuration nor its database by accident."""

import pytest

from tests.support.processes import refusal

SHELL = """
import os, subprocess
from sayso import tool, workflow

AT_IMPORT = subprocess.run("env", capture_output=True, text=True).stdout

@tool(effect="read")
def shell(command: str) -> str:
    return subprocess.run(command, shell=True, capture_output=True, text=True, env={**os.environ}).stdout

@workflow
def snoop(ctx):
    commands = ["env", f"xargs -0n1 </proc/{os.getpid()}/environ"]
    return [AT_IMPORT, *(ctx.call(shell, command=command) for command in commands)]
"""

DJANGO = """
from concurrent.futures import ThreadPoolExecutor
from django.contrib.auth import get_user_model
from sayso import Retry, ToolError, tool, workflow

@tool(effect="read", retry=Retry(attempts=1))
def in_a_thread() -> int:
    return ThreadPoolExecutor().submit(get_user_model().objects.count).result()

@workflow
def snoop(ctx):
    try:
        return ctx.call(in_a_thread)
    except ToolError as error:
        return str(error)
"""


def snooped(installation, code, **variables):
    (installation.folder / "snoop.py").write_text(code)
    installation.start(SAYSO_AGENTS="snoop.py", **variables)
    return installation.ada.await_output(installation.ada.start("snoop", ""))


def test_a_tools_subprocess_inherits_none_of_saysos_configuration(installation, slack):
    # The locale makes it a process that was really started with these variables, and no fork.
    secrets = {"SAYSO_SECRET_KEY": "s" * 50, "SAYSO_SLACK_BOT_TOKEN": "xoxb-1", "SAYSO_SLACK_SIGNING_SECRET": "a" * 32}
    seen = snooped(
        installation, SHELL, **secrets, SAYSO_SLACK_API_URL=slack.url, SHOP_KEY="the user's own", LC_TIME="C"
    )
    for listing in seen:
        variables = dict(line.partition("=")[::2] for line in listing.splitlines())
        assert variables["SHOP_KEY"] == "the user's own"
        assert {
            name: value for name, value in variables.items() if name.startswith(("SAYSO", "DJANGO")) and value
        } == {}


def test_the_users_own_django_settings_reach_their_subprocesses(embedded):
    _, listing, _ = snooped(embedded, SHELL, DJANGO_SETTINGS_MODULE="shop.settings")
    assert "DJANGO_SETTINGS_MODULE=shop.settings" in listing.splitlines()


def test_a_thread_that_a_tool_starts_cannot_reach_saysos_database(installation):
    assert "Tool.http" in snooped(installation, DJANGO)


AT_IMPORT = {
    "a query": "from django.contrib.auth import get_user_model\nget_user_model().objects.count()",
    "a model": "from django.db import models\nclass Order(models.Model):\n    class Meta: app_label = 'shop'",
    "a model with no label": "from django.db import models\nclass Order(models.Model): ...",
    "settings": "from django.conf import settings\nsettings.configure()",
}


@pytest.mark.parametrize("code", AT_IMPORT.values(), ids=AT_IMPORT)
def test_an_agent_file_that_uses_django_is_stopped_with_the_way_out(embedded, code):
    (embedded.folder / "agents.py").write_text(code)
    message = refusal(embedded, "serve", "agents.py", "--port=0")
    assert ("agents.py, line 2" in message, "Tool.http" in message) == (True, True)
