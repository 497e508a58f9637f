from contextlib import ExitStack, closing

import pytest
from django.test import override_settings

from approvals.notifications.sender import Sender
from people.models import User
from sayso import Preview, tool, workflow
from tests.support.receivers import MailServer, Receiver
from tests.support.shop import Shop

POLICIES = """
policies:
  - {name: refunds, then: ask, tools: [refund], when: args.amount < 500, approvers: [finance], timeout: 4h}
  - {name: large, then: ask, tools: [refund], approvers: [finance], quorum: 2, self_approval: false, timeout: 4h}
"""


@pytest.fixture
def smtp(cast):
    """A mail server that Sayso is set up to use. Everyone in the cast has an address."""
    for user in User.objects.all():
        User.objects.filter(id=user.id).update(email=f"{user.username}@example.com")
    with closing(MailServer()) as server, override_settings(EMAIL_HOST="127.0.0.1", EMAIL_PORT=server.port):
        yield server


@pytest.fixture
def new_receiver():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Receiver()))


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()


@pytest.fixture
def send(db):
    """Sends all that is due, and returns when it is done."""
    sender = Sender("https://sayso.example.com")

    def send_due():
        for _ in range(3):
            sender.tick()
            sender.finish()

    return send_due


@pytest.fixture
def shop(engine):
    shop = Shop()
    engine.load(shop.goodwill, policies=POLICIES)
    return shop


@pytest.fixture
def ask(engine, shop):
    """Has an agent propose a refund, and returns the approval that waits."""

    def propose(amount=77.25, **options):
        [detail] = engine.pending(engine.work(engine.start(shop.goodwill, amount, **options)))
        return detail

    return propose


@pytest.fixture
def ask_with_summary(engine):
    @tool
    def post(text: str) -> None:
        """Post a text."""

    @post.preview
    def _(text: str) -> Preview:
        return Preview(text)

    @workflow
    def poster(ctx, input):
        ctx.call(post, text=input)

    return lambda summary: engine.run(poster, summary)
