import asyncio
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from django.db import transaction
from sayso_client.serving import Tools

from sayso import Retryable, ToolCall, ToolError, Unverified, app_tools
from sayso.exceptions import DefinitionError
from sayso.remote.http import RemoteFailure
from tests.support.applications import KEY


@pytest.fixture(scope="module")
def ports(tmp_path_factory):
    env = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    command = [sys.executable, "-P", Path(__file__).with_name("django_project.py"), KEY]
    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("project"), env=env, stdout=subprocess.PIPE) as project:
        try:
            yield dict(zip(["wsgi", "asgi"], map(int, project.stdout.readline().split()), strict=True))
        finally:
            project.kill()


@pytest.fixture(params=["wsgi", "asgi"])
def url(request, ports):
    return f"http://127.0.0.1:{ports[request.param]}/sayso/"


@pytest.fixture
def attempt(url):
    tools = app_tools(url, signing_key=KEY)
    return lambda tool, **args: asyncio.run(tools[tool].invoke(args, ToolCall(key="k-1")))


@pytest.mark.parametrize("tool", ["add", "add_async"])
def test_a_function_uses_the_orm_and_returns_a_lazy_queryset(attempt, tool):
    name = uuid.uuid4().hex
    assert (attempt(tool, name=name, how="values"), attempt("exists", name=name)) == ([{"name": name}], True)


@pytest.mark.parametrize("tool", ["add", "add_async"])
@pytest.mark.parametrize(
    ("how", "raised", "is_kept"),
    [
        ("refuse", ToolError, False),
        ("retry", Retryable, False),
        ("404", RemoteFailure, False),
        ("instance", Unverified, True),
    ],
)
def test_what_sayso_is_told_agrees_with_what_was_committed(attempt, tool, how, raised, is_kept):
    name = uuid.uuid4().hex
    with pytest.raises(raised) as caught:
        attempt(tool, name=name, how=how)
    assert (caught.type, attempt("exists", name=name)) == (raised, is_kept)


@pytest.mark.parametrize("atomic", [transaction.atomic, transaction.atomic(using="default", durable=True)])
def test_an_async_function_whose_transaction_would_roll_nothing_back_is_refused(atomic):
    async def add(name: str): ...

    with pytest.raises(TypeError, match=r"Tool 'add': @transaction.atomic does nothing for an async function"):
        Tools(KEY).tool(atomic(add))


def test_a_missing_slash_is_explained(url):
    with pytest.raises(DefinitionError, match="APPEND_SLASH"):
        app_tools(url.removesuffix("/"), signing_key=KEY)
