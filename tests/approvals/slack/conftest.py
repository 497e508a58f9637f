import pytest

from approvals.models import Delivery, Destination, SlackAccount
from approvals.notifications.sender import Sender
from approvals.slack import clicks, interactions
from approvals.slack.delivering import couriers
from runs import clock
from sayso import Preview, tool, workflow
from tests.support.shop import Shop
from tests.support.slack import link


def policy(*options, tools="refund"):
    listed = ", ".join(["name: refunds", "then: ask", f"tools: [{tools}]", *options])
    return f"policies: [{{{listed}}}]"


def under_full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


IN_SLACK = ("approvers: [finance]", "decide_from: [slack]")


@pytest.fixture
def send(slack, cast, move_clock):
    """Fay, Fin and Abe have linked their accounts. It sends all that is due, resting as Slack's pace demands."""
    link("fay", "fin", "abe")
    SlackAccount.objects.update(linked_at=clock.after(-7 * 86400))
    sender = Sender("https://sayso.example.com", couriers())

    def send_due():
        for _ in range(30):
            if Destination.objects.filter(busy_until__gt=clock.now()).exists():
                move_clock(seconds=1)
            sender.tick()
            sender.finish()
            due = Delivery.objects.filter(due_at__lte=clock.now(), destination__busy_until__lte=clock.after(1))
            if not due.exists():
                break
        assert not [each for each in slack.refused if len(each) > 2], "Slack's limits were broken."

    def receive(payload):
        acknowledgement = interactions.handle(payload)
        clicks.finish()
        return acknowledgement

    slack.receive = receive
    yield send_due
    clicks.finish()


@pytest.fixture
def only_fay(send):
    SlackAccount.objects.exclude(user__username="fay").delete()


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def ask(engine, shop, slack, send):
    """Has an agent propose a refund under a policy with these options, and returns the run."""

    def propose(*options, amount=77.25, **how):
        engine.load(shop.goodwill, policies=policy(*IN_SLACK, *options))
        run = engine.work(engine.start(shop.goodwill, amount, **how))
        send()
        return run

    return propose


@pytest.fixture
def propose(engine, slack, send, only_fay):
    """Has an agent propose a post with any value and preview, and returns Fay's message."""

    def run(value, preview=None, **options):
        @tool(**options)
        def post(text: object, token: str = "tok-4417-secret") -> None:
            """Post a text."""

        @post.preview
        def _() -> Preview:
            return preview() if preview else Preview("Post it")

        @workflow
        def poster(ctx, input):
            ctx.call(post, text=value)

        engine.run(poster, policies=policy(*IN_SLACK, tools="post"))
        send()
        return slack.inbox("fay")[-1]

    return run
