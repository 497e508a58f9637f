"""A new kind of step is a tool class, a handler and a line in `HANDLERS`. This one is added from outside the engine."""

from datetime import timedelta

import pytest

from runs import clock
from runs.control import forking
from runs.engine import clearance
from runs.engine.handlers import HANDLERS, StepHandler
from runs.engine.writer import MustWait, Waiting, for_step
from runs.journal import Entry, Type
from runs.states import Wait
from sayso import Agent, workflow
from sayso.tools import BuiltIn
from tests.support.engine import Script, call, events, output


class Mailbox(BuiltIn):
    """Waits until there is a letter under `key`, and returns it. It looks once a minute, for an hour."""

    def __init__(self):
        schema = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
        super().__init__("wait_for_letter", "Wait for a letter.", schema)
        self.letters = {}


class MailboxHandler(StepHandler):
    def start(self):
        writer, step, tool = self.writer, self.step, self.tool
        if not (valid := clearance.validate(writer, step, tool)):
            return
        if letter := tool.letters.get(valid.proposal.args["key"]):
            writer.commit(for_step(step, Entry(Type.SUCCEEDED, {"result": letter, "source": "tool"}), tool))
        elif step.first and clock.now() > step.first.at + timedelta(hours=1):
            writer.commit(for_step(step, Entry(Type.CALL_FAILED, {"error": "No letter came."}), tool))
        else:
            raise MustWait(Waiting(Wait.TIMER, clock.after(60)))


@pytest.fixture
def mailbox(monkeypatch):
    monkeypatch.setitem(HANDLERS, Mailbox, MailboxHandler)
    return Mailbox()


def reader(mailbox, key="A1"):
    @workflow
    def read_post(ctx):
        letter = ctx.call(mailbox, key=key)
        ctx.sleep(600)
        return letter

    return read_post


def test_a_new_kind_parks_its_run_and_then_replays_from_the_journal(engine, mailbox):
    run = engine.run(reader(mailbox))
    assert (run.state, run.leased) == ("waiting", False)
    mailbox.letters["A1"] = "Paid."
    engine.after(seconds=61)
    mailbox.letters.clear()
    assert output(engine.after(run, seconds=601)) == "Paid."
    assert [each.type for each in events(run) if each.step == 1] == [Type.PROPOSED, Type.SUCCEEDED]


def test_a_new_kind_survives_the_death_of_its_worker(engine, mailbox):
    mailbox.letters["A1"] = "Paid."
    engine.load(agent := reader(mailbox))
    run = engine.start(agent)
    engine.crash(f"before:{Type.SUCCEEDED}")
    engine.work()
    assert output(engine.after(run, seconds=601)) == "Paid."


def test_a_fork_inherits_a_finished_step_of_a_new_kind_and_takes_a_later_one_afresh(engine, mailbox):
    mailbox.letters["A1"] = "Paid."
    run = engine.after(engine.run(reader(mailbox)), seconds=601)
    mailbox.letters["A1"] = "Overdue."
    forks = [forking.fork(engine.cast.opal, run.id, forking.ForkOptions(step)) for step in (2, 1)]
    engine.work()
    assert [output(engine.after(each, seconds=601)) for each in forks] == ["Paid.", "Overdue."]


def test_a_new_kind_can_fail_its_step(engine, mailbox):
    run = engine.after(engine.run(reader(mailbox)), hours=2)
    assert (run.state, events(run, Type.FAILED)[0].data["error"]) == ("failed", "ToolError: No letter came.")


def test_a_model_can_use_a_new_kind_and_is_told_of_invalid_arguments(engine, mailbox):
    mailbox.letters["A1"] = "Paid."
    script = Script(call("wait_for_letter", key=5), call("wait_for_letter", key="A1"), "Done.")
    run = engine.run(Agent(name="clerk", model=script.model, instructions="Read the post.", tools=[mailbox]))
    assert (output(run), script.told[-1]) == ("Done.", "Paid.")
    assert [each.data["invalid"] for each in events(run, Type.CALL_FAILED)] == [True]
