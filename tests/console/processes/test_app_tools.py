"""An agent file with `app_tools`, under the real commands."""

import json
import re

import pytest
import redis
from celery import Celery

from runs.broker import TASK, queue_of
from runs.engine.rollout import queue_for
from tests.support.applications import KEY, App
from tests.support.services import wait_for

AGENTS = """
import os
from sayso import app_tools, workflow

billing = app_tools({url!r}, signing_key={key!r}, listing_file=os.environ.get("LISTING"))

@workflow
def report(ctx):
    return [ctx.call(each) for each in billing]
"""
CASE = "{format: 1, agent: report, input: null, results: [{tool: one, result: 7}], expect: {calls: [one]}}"


@pytest.fixture
def app(tmp_path):
    app = App()

    @app.tools.tool(effect="read")
    def one() -> int:
        return 1

    (tmp_path / "billing.py").write_text(AGENTS.format(url=app.url, key=KEY))
    yield app
    app.close()


def test_a_running_worker_takes_runs_and_messages_for_a_changed_listing(app, production, redis_server):
    [worker] = production.start_workers(1, "billing.py")
    app.tools.tool(name="two", effect="read")(lambda: 2)
    wait_for(lambda: "New tools: two." in worker.log.read_text(), "the new tool")
    run = production.ada.start("report", None)
    assert production.ada.await_output(run) == [1, 2]

    version = re.search(r"Versions: report (\w+)", production.attempt("doctor").stdout)[1]
    queue = queue_of(queue_for("report", version))
    with Celery(broker=redis_server.url, set_as_current=False) as sender, redis.from_url(redis_server.url) as broker:
        sender.send_task(TASK, [run], queue=queue, ignore_result=True)
        wait_for(lambda: not broker.llen(queue), "the new version's queue to be read")


def test_serve_starts_from_the_stored_listing(app, blank):
    blank.launch("serve", "billing.py").kill()
    blank.close()
    app.close()
    assert "Its tools are as it last listed them" in blank.launch("serve", "billing.py").log.read_text()


def test_cases_and_drills_play_from_a_listing_file(app, blank, tmp_path):
    (tmp_path / "listing.json").write_text(json.dumps(app.tools.listing()))
    (tmp_path / "case.yaml").write_text(CASE)
    app.close()
    blank.sayso("eval", "billing.py", "--cases", "case.yaml", "--recorded", LISTING="listing.json")
    blank.sayso("drill", "billing.py", "--cases", "case.yaml", LISTING="listing.json")
