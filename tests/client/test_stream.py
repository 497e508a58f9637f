"""`client.stream`, against a real web server whose connections are cut."""

import asyncio

import pytest
from sayso_client import Client, Refused, Unavailable

from console import asgi
from people.roles import COMMAND_LINE
from people.tokens import revoke_token
from runs.driver import drive
from sayso import Agent, workflow
from tests.support.engine import in_thread
from tests.support.providers.server import Hold, Reply
from tests.support.services import closed_port

SENTENCE = "Your refund\n\nis on\u2028its way. 👍"


@pytest.fixture
def client(web):
    client = Client(web.url, web.token)
    yield client
    client.close()


@pytest.fixture
def talking(engine, stand_in):
    """A run whose reply is held after its first word, and that hold."""
    model = stand_in("chat").script(Reply(SENTENCE, hold=(hold := Hold("Your "))))
    agent = Agent("support", model=model.model(), stream=True)
    engine.load(agent)
    run = engine.start(agent)
    worked = in_thread(drive, engine.worker, run.id)
    yield run, hold
    hold.release()
    worked.result(30)


def cut_connections(monkeypatch):
    """End the open streams as a restart would, and go on serving."""
    asgi.long_polls.stop()
    monkeypatch.setattr(asgi.long_polls, "_stopping", False)


@pytest.mark.parametrize("way", ["blocking", "aio"])
def test_it_reconnects_by_itself_with_no_word_lost_or_doubled(client, talking, monkeypatch, way):
    (run, hold), seen = talking, []

    def take(event):
        seen.append(event)
        if len(seen) == 1:
            cut_connections(monkeypatch)
            hold.release()

    async def follow():
        async for event in client.aio.stream(run.id):
            take(event)
        await client.aclose()

    asyncio.run(follow()) if way == "aio" else list(map(take, client.stream(run.id)))
    assert (seen[0].type, seen[0].step, seen[0].delta) == ("text", 1, "Your ")
    assert "".join(event.delta for event in seen) == SENTENCE
    assert (seen[-1].type, seen[-1].state, seen[-1].output) == ("ended", "completed", SENTENCE)


def test_another_client_goes_on_after_an_id(client, talking):
    run, hold = talking
    first = next(client.stream(run.id))
    hold.release()

    rest = list(client.stream(run.id, after=first.id))
    assert first.delta + "".join(event.delta for event in rest) == SENTENCE
    assert list(client.stream(run.id, after=rest[-1].id)) == []


def test_a_token_that_is_revoked_meanwhile_is_refused(client, web, engine):
    events = client.stream(engine.run(workflow(lambda ctx, input: ctx.sleep(60), name="nap")).id)
    assert next(events).kind == "timer"
    revoke_token(COMMAND_LINE, web.token)

    with pytest.raises(Refused, match="revoked"):
        next(events)


def test_an_unknown_run_is_refused(client):
    with pytest.raises(Refused, match="no such run"):
        list(client.stream("nothing"))


def test_it_gives_up_on_a_server_that_never_answers():
    with closed_port() as port, pytest.raises(Unavailable, match="does not answer"):
        list(Client(f"http://127.0.0.1:{port}", "token", patience=0.05).stream("any"))
