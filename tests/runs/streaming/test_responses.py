"""Who may hold a stream open, for how long, and what it holds meanwhile."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest
from django.test import RequestFactory, override_settings

from approvals.gate import BACKENDS
from console import asgi, long_polls
from people import accounts, teams
from people.models import Token, User
from people.roles import COMMAND_LINE
from people.tokens import add_token, revoke_token
from runs import clock
from runs.control import operating
from runs.streaming import following, watching
from runs.streaming.responses import HANDOVER, reader_check
from sayso import workflow
from sayso.exceptions import NotFound
from tests.support.services import wait_for


@pytest.fixture
def run(engine):
    return engine.run(workflow(lambda ctx, input: ctx.sleep(3600), name="sleeper"))


@pytest.fixture
def stream(web, run):
    opened = web.stream(run)
    assert opened.until("waiting") == {"kind": "timer"}
    return opened


def test_only_someone_who_may_read_the_run_may_stream_it(web, run):
    assert web.stream(run, token=add_token(COMMAND_LINE, "max")).response.status == 404


def test_revoking_its_token_ends_a_stream(web, run, stream):
    revoke_token(COMMAND_LINE, web.token)

    assert list(stream) == []
    assert web.stream(run, stream.id).response.status == 401


def test_leaving_its_team_ends_a_stream(web, run):
    accounts.set_user(COMMAND_LINE, "rae", roles=["requester"], groups=["finance"])
    teams.assign(COMMAND_LINE, run.agent, "finance")
    stream = web.stream(run)
    stream.until("waiting")
    accounts.set_member(COMMAND_LINE, "finance", "rae", belongs=False)

    assert list(stream) == []
    assert web.stream(run, stream.id).response.status == 404


def test_a_stream_ends_once_its_token_has_expired(web, run, monkeypatch):
    monkeypatch.setattr(following, "CHECK_SECONDS", 0.05)
    stream = web.stream(run)
    stream.until("waiting")
    Token.objects.update(expires_at=clock.now())

    assert list(stream) == []


@pytest.mark.parametrize("ending", ["signs out", "is disabled"])
def test_a_pages_stream_lasts_only_as_long_as_its_session(signed_in, run, ending):
    client, request = signed_in("rae"), RequestFactory().get("/runs/")
    request.session = client.session
    check = reader_check(request, run.id)
    check()

    client.logout() if ending == "signs out" else User.objects.filter(username="rae").update(is_active=False)
    with pytest.raises(NotFound):
        check()


def test_a_silent_stream_has_heartbeats(web, run, monkeypatch):
    monkeypatch.setattr(long_polls, "HEARTBEAT_SECONDS", 0.05)
    stream = web.stream(run)
    stream.until("waiting")

    assert b":\n" in [stream.response.readline() for _ in range(2)]


def test_a_reader_that_accepts_nothing_is_dropped(monkeypatch):
    monkeypatch.setattr(long_polls, "HEARTBEAT_SECONDS", 0.01)
    made = []

    async def endless():
        while True:
            made.append("chunk")
            yield b"data: more\n\n"

    async def view(scope, receive, send):
        scope[HANDOVER].body = endless()
        await send({"type": "http.response.start", "status": 200, "headers": []})

    async def send_to_full_buffer(message):
        if made and message.get("more_body"):
            await asyncio.Event().wait()

    scope = {"type": "http", "method": "POST", "headers": []}
    asyncio.run(long_polls.LongPolls(view)(scope, asyncio.Event().wait, send_to_full_buffer))
    assert made == ["chunk"]


def test_streams_beyond_the_limit_are_refused_until_one_closes(web, run, stream):
    with override_settings(SAYSO_MAX_STREAMS=1):
        refused = web.stream(run).response
        assert (refused.status, json.load(refused)["title"]) == (429, "Too many streams")
        stream.close()
        wait_for(lambda: web.stream(run).response.status == 200, "the closed stream to give up its place")


def test_stopping_the_server_ends_its_streams_cleanly(stream, caplog):
    asgi.long_polls.stop()

    assert stream.response.read() == b""  # This raises if the last chunk is missing.
    assert caplog.text == ""


def test_open_streams_hold_no_thread_and_share_one_query(web, engine, run, monkeypatch):
    runs, polled = [run, *(engine.start(SimpleNamespace(name="sleeper")) for _ in range(29))], []
    standings, before = watching._standings, set(threading.enumerate())  # noqa: SLF001
    monkeypatch.setattr(watching, "_standings", lambda ids: polled.append(len(ids)) or standings(ids))
    streams = [web.stream(each) for each in runs]

    wait_for(lambda: len(runs) in polled, "one query for all the runs")
    wait_for(lambda: len(set(threading.enumerate()) - before) <= watching.THREADS, "Django's threads to end")
    operating.cancel(engine.cast.opal, runs[-1].id, BACKENDS)
    assert streams[-1].until("ended")["state"] == "cancelled"
