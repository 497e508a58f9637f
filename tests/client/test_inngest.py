"""The example in examples/outside, served by Inngest's real SDK and driven by a stand-in for Inngest's server."""

import runpy
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler

from approvals.models import Approval
from approvals.notifications import destinations
from approvals.notifications.destinations import Channel
from approvals.notifications.sender import Sender
from people.roles import COMMAND_LINE
from tests.support.engine import ALLOW_ALL
from tests.support.inngest_server import InngestServer

EXAMPLE = Path(__file__).parents[2] / "examples" / "outside" / "inngest_function.py"


class Application(WSGIHandler):
    """Serves the example's URLs, without the URLs or the middleware of this process's own Django project."""

    urlconf = None

    def get_response(self, request):
        request.urlconf = self.urlconf
        return self.resolve_request(request).func(request)


@pytest.fixture
def shop(client, monkeypatch, capsys):
    application = Application()
    with closing(InngestServer()) as inngest, ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        _, webhook = destinations.add(COMMAND_LINE, Channel.WEBHOOK, f"{url}/sayso", events=["action.decided"])
        monkeypatch.setenv("WEBHOOK_SECRET", webhook.secret)
        monkeypatch.setenv("INNGEST_DEV", inngest.url)
        application.urlconf = tuple(runpy.run_path(str(EXAMPLE))["urlpatterns"])
        server.set_app(application)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        inngest.http.put(f"{url}/api/inngest").raise_for_status()

        def request(amount=30):
            inngest.send({"name": "shop/refund.requested", "data": {"order_id": "1001", "amount": amount}})
            return inngest.runs[-1]

        def refunds():
            return [line for line in capsys.readouterr().out.splitlines() if line.startswith("Refunding")]

        yield SimpleNamespace(url=url, inngest=inngest, request=request, refunds=refunds)
        server.shutdown()


def deliver_webhooks():
    sender = Sender("https://sayso.example.com")
    for _ in range(3):
        sender.tick()
        sender.finish()


def test_an_approval_wakes_only_its_own_function_which_refunds_what_was_approved(shop, desk):
    run, other = shop.request(), shop.request(50)
    assert (run.advance(), other.advance(), shop.refunds()) == ("waiting", "waiting", [])
    desk.decide("edit", desk.waiting(2)[0], args={"order_id": "1001", "amount": 12})
    deliver_webhooks()
    assert (run.advance(), run.output, other.state) == ("completed", "Refunded $12.00", "waiting")
    assert shop.refunds() == ["Refunding $12.00 on order 1001"]


def test_a_rejection_ends_the_function_with_its_reason(shop, desk):
    (run := shop.request()).advance()
    desk.decide("reject", reason="Too generous")
    deliver_webhooks()
    assert (run.advance(), run.output, shop.refunds()) == ("completed", "Not refunded: Too generous", [])


def test_a_decision_that_comes_before_the_wait_is_found_when_that_short_wait_ends(shop, desk):
    (run := shop.request()).call()
    desk.decide("approve")
    deliver_webhooks()
    assert shop.inngest.events[-1]["name"] == "sayso/action.decided"
    assert (run.advance(), run.time_out()) == ("waiting", "5s")
    assert (run.advance(), run.output, len(shop.refunds())) == ("completed", "Refunded $30.00", 1)


def test_steps_whose_answers_are_lost_ask_once_and_refund_once(shop, desk):
    (run := shop.request()).call(lose_answer=True)
    assert run.advance() == "waiting"
    desk.decide("approve")
    deliver_webhooks()
    run.call(lose_answer=True)
    assert len(shop.refunds()) == 1
    assert (run.advance(), run.output, shop.refunds()) == ("completed", "Refunded $30.00", [])
    assert Approval.objects.count() == 1


def test_a_long_wait_grows_to_an_hour_and_asks_nobody_again(shop):
    run = shop.request()
    timeouts = [run.advance() and run.time_out() for _ in range(12)]
    assert (timeouts[:2], timeouts[-2:], Approval.objects.count()) == (["5s", "10s"], ["1h", "1h"], 1)


def test_a_refund_that_the_shop_refuses_fails_the_function_without_a_retry(shop, engine):
    engine.set_policies(ALLOW_ALL)
    (run := shop.request(500)).call()
    assert (run.state, run.output["message"]) == ("failed", "Only $100.00 was paid for this order.")


def test_a_webhook_without_saysos_signature_is_not_forwarded(shop):
    assert shop.inngest.http.post(f"{shop.url}/sayso", json={"type": "action.decided"}).status_code == 400
    assert shop.inngest.events == []
