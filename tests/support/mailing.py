"""An application that sends reminders in batches. Its `sent` says what really went out."""

import threading
from typing import Annotated

import pytest
from django.test import override_settings
from pydantic import AfterValidator

from approvals.answering import drafts
from runs.worker import Routine
from sayso import Preview, Rejected, tool, workflow

POLICIES = """
policies:
  - {name: rude, tools: [send_email], when: 'args.body.contains("idiot")', then: deny}
  - {name: legal, tools: [send_email], when: 'args.body.contains("court")', then: ask, approvers: [finance], bulk: true}
  - {name: offers, tools: [send_email], when: 'args.body.contains("discount")', then: ask}
  - {name: two, tools: [send_email], when: 'args.body.contains("final")', then: ask, quorum: 2, bulk: true}
  - {name: reminders, tools: [send_email], then: ask, bulk: true, self_approval: false}
"""


def reminder(number, **changes):
    body = f"Dear customer {number},\n\nInvoice INV-{number} for $120.00 was due on 1 May. Could you pay it this week?"
    return {"to": f"c{number}@example.com", "subject": f"Invoice INV-{number} is overdue", "body": body} | changes


def _address(text):
    if "@" not in text:
        raise ValueError("must be an email address")
    return text


class Mailing:
    def __init__(self, engine):
        self.engine, self.sent = engine, {}

        @tool(secret=["token"])
        def send_email(to: Annotated[str, AfterValidator(_address)], subject: str, body: str, token: str = "") -> str:
            """Send an email."""
            self.sent[to] = body + token
            return "sent"

        send_email.preview(lambda to, subject: Preview(f"Email {to}: {subject}"))

        @workflow
        def remind(ctx, input):
            return [each.reason if isinstance(each, Rejected) else each for each in ctx.call_all(send_email, input)]

        @workflow
        def remind_one(ctx, input):
            if "after" in input:
                ctx.sleep(input.pop("after"))
            return ctx.call(send_email, **input)

        @workflow
        def remind_each(ctx, input):
            ctx.map(remind_one, input)

        self.send_email, self.remind, self.remind_one, self.remind_each = send_email, remind, remind_one, remind_each
        engine.load(remind, remind_one, remind_each, policies=POLICIES)

    def ask(self, mails, agent=None, **options):
        """Propose these mails, or so many reminders, and return the address of their batch."""
        mails = [reminder(n) for n in range(mails)] if isinstance(mails, int) else mails
        self.run = self.engine.work(self.engine.start(agent or self.remind, mails, **options))
        waiting = sorted(self.engine.pending(), key=lambda each: each.approval.id)
        self.ids = {each.shown["args"]["to"].partition("@")[0]: each.approval.id for each in waiting}
        return f"/approvals/batches/{waiting[-1].approval.batch}/"


@pytest.fixture
def mailing(engine):
    """Its worker counts as alive however long the test takes, so that a page waits for an edit's preview."""
    with override_settings(SAYSO_LEASE_SECONDS=600):
        yield Mailing(engine)


@pytest.fixture
def previewer(engine):
    """Answers drafts, as a worker does."""

    def answer():
        if hasattr(engine, "worker"):
            drafts.answer_due(engine.worker)

    routine = Routine("drafts", answer, 0.05)
    routine.start()
    yield
    routine.stop()
    for thread in threading.enumerate():
        if thread.name == "sayso-draft":
            thread.join()
