"""What `sayso run` prints while a model writes."""

import pytest
from django.core.management import call_command

from runs.models import Run
from sayso import Agent, Retry
from tests.support.engine import in_thread
from tests.support.providers.server import Hold, Reply, up_to
from tests.support.services import wait_for

SENTENCE = "Your refund is on its way."
AGENTS = """
import asyncio
from pathlib import Path

from pydantic_ai.models.function import FunctionModel

from sayso import Agent


async def write(messages, info):
    yield "Your refund "
    while not Path("go").exists():
        await asyncio.sleep(0.02)
    yield "is on its way."


support = Agent("support", model=FunctionModel(stream_function=write), stream=True)
"""


@pytest.fixture
def printed(engine, stand_in, capsys, monkeypatch):
    """Runs the command, releases the hold once `shown` is on stderr, and returns stdout and the lines of stderr."""
    monkeypatch.setattr("console.management.following.console_url", str)

    def run(*replies, hold=None, shown="", stream=True):
        model, errors = stand_in("chat"), []
        model.script(*replies)
        engine.load(Agent("support", model=model.model(), stream=stream, retry=Retry(attempts=2)))
        command = in_thread(call_command, "run", "support", "Refund me.")
        wait_for(Run.objects.exists, "the run")
        worked = in_thread(engine.work)
        if hold:
            wait_for(lambda: errors.append(capsys.readouterr().err) or "".join(errors).endswith(shown), "the words")
            hold.release()
        worked.result(30)
        engine.after(minutes=5)
        command.result(30)
        out, rest = capsys.readouterr()
        return out, [line for line in "".join([*errors, rest]).splitlines() if line.startswith(("[", " "))]

    return run


def test_words_are_printed_once_as_they_come_and_stdout_has_only_the_output(printed):
    out, lines = printed(Reply(SENTENCE, hold=(hold := Hold("Your refund "))), hold=hold, shown="Your refund ")
    assert lines == ["[1] The model writes:", f"    | {SENTENCE}", "[1] The model answered"]
    assert out == f"{SENTENCE}\n"


def test_an_agent_that_does_not_stream_has_its_reply_on_the_events_line(printed):
    assert printed(Reply(SENTENCE), stream=False) == (f"{SENTENCE}\n", [f"[1] The model answered: {SENTENCE}"])


def test_words_can_neither_drive_the_terminal_nor_pass_for_a_line_of_saysos(printed):
    said = "\x1b[2J\x9b\rOne\r\n[2] Approved by ada, and more."
    _, lines = printed(Reply(said, hold=(hold := Hold(said[:-5]))), hold=hold, shown="and ")
    assert lines[1:3] == ["    | <U+001B>[2J<U+009B><U+000D>One", "    | [2] Approved by ada, and more."]


def test_words_that_are_taken_back_are_said_to_be(printed):
    cut = Reply("Sorry, no refund.", hold=(hold := Hold("Sorry, ")), edit_stream=lambda all: up_to("Sorry, no ", all))
    out, lines = printed(cut, Reply(SENTENCE), hold=hold, shown="Sorry, ")
    assert lines[2] == "[1] Those words are taken back. They are not the model's reply."
    assert (out, "".join(lines[3:]).count(SENTENCE)) == (f"{SENTENCE}\n", 1)


def test_words_reach_the_command_from_another_process(installation):
    (agents := installation.folder / "support.py").write_text(AGENTS)
    installation.start(SAYSO_AGENTS=str(agents))
    following = installation.spawn("run", "support", "Refund me.")
    wait_for(lambda: following.log.read_text().endswith("| Your refund "), "the first words")
    (installation.folder / "go").touch()
    assert following.wait(60) == 0
    assert f"| {SENTENCE}\n[1] The model answered\n" in following.log.read_text()
