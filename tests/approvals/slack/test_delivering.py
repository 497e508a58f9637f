import json
from contextlib import closing

import pytest

from approvals.absences.changing import set_away
from approvals.absences.periods import Period
from approvals.gate import BACKENDS
from approvals.models import Channel, Delivery, Destination, SlackAccount
from approvals.notifications import destinations
from approvals.notifications.sender import Sender
from approvals.slack import delivering
from approvals.slack.delivering import couriers
from console.operations import erasure
from people.admin_chain import admin_change
from people.roles import COMMAND_LINE
from runs.control import operating
from tests.approvals.slack.conftest import IN_SLACK, policy, under_full
from tests.support.engine import at, events
from tests.support.post import Post, decide
from tests.support.receivers import Receiver
from tests.support.services import wait_for
from tests.support.slack import BOT_TOKEN, buttons, link, words


def calls(slack, method):
    return sum(each.method == method for each in slack.calls)


@pytest.mark.parametrize("ending", ["Edited and approved by fin.", "Expired", under_full("Withdrawn")])
def test_a_message_is_rewritten_however_its_approval_closes(ask, engine, cast, slack, send, only_fay, ending):
    run = ask("timeout: 1h")
    if ending == "Expired":
        engine.after(hours=1)
    elif ending == "Withdrawn":
        operating.cancel(cast.opal, run.id, BACKENDS)
    else:
        engine.decide("fin", "edit", args={"order_id": "A1", "amount": 5})
    send()
    [message] = slack.inbox("fay")
    assert ending in words(message)
    assert (buttons(message), message["parse"]) == (["Open in Sayso"], "none")


def test_a_message_that_is_still_true_is_left_alone(ask, engine, slack, send, only_fay):
    ask()
    engine.set_policies(policy(*IN_SLACK, "bulk: true"))
    send()
    assert [each.method for each in slack.calls] == ["conversations.open", "chat.postMessage"]


def test_a_decision_made_while_the_message_is_on_its_way_is_not_missed(ask, engine, slack, send, only_fay):
    with at("slack:sent", lambda: engine.decide("fin", "reject")):
        ask()
    send()
    assert "Rejected by fin" in words(slack.inbox("fay")[0])


def test_erasing_the_run_empties_its_messages(ask, engine, slack, send, only_fay):
    run = ask()
    engine.decide("fin", "approve")
    engine.work()
    send()
    assert "77.25" in words(slack.inbox("fay")[0])
    erasure.erase(COMMAND_LINE, run.id)
    send()
    [message] = slack.inbox("fay")
    assert (message["text"], words(message)) == ("Erased", "Erased\nThe run that asked this has been erased.")


def test_escalation_reaches_the_added_group_and_a_barred_requester_gets_nothing(engine, shop, slack, send):
    link("max")
    options = ("approvers: [managers]", "decide_from: slack", "self_approval: false")
    engine.run(shop.goodwill, policies=policy(*options, "escalate: {after: 1h, to: finance}"), by="max")
    send()
    assert slack.messages == []
    engine.after(hours=1)
    send()
    assert [len(slack.inbox(name)) for name in ("fay", "fin", "max", "abe")] == [1, 1, 0, 0]


def test_a_reminder_is_a_reply_with_no_content(ask, slack, send, move_clock, only_fay):
    ask("timeout: 4h")
    move_clock(hours=3)
    send()
    message, reminder = slack.inbox("fay")
    assert reminder["thread_ts"] == message["ts"]
    assert reminder["text"].startswith("A reminder of the deadline")


@pytest.mark.parametrize(("size", "messages"), [under_full(2, 2), (5, 1), under_full(200, 1)])
def test_a_large_batch_is_one_message(engine, slack, send, only_fay, size, messages):
    engine.run(Post().mailing(*map(str, range(size))), None, policies=policy(*IN_SLACK, tools="send"))
    send()
    assert len(slack.inbox("fay")) == messages
    if messages == 1:
        assert "/batch" in json.dumps(slack.inbox("fay"))
        decide(engine, "reject", who="fin")
        send()
        assert "Nothing in this batch waits" in words(slack.inbox("fay")[0])


@pytest.mark.full
def test_a_person_can_turn_the_messages_off_and_old_ones_are_still_rewritten(ask, engine, cast, slack, send, only_fay):
    ask()
    destinations.switch(cast.fay, Destination.objects.get().id, on=False)
    engine.decide("fin", "reject")
    ask(amount=5)
    [message] = slack.inbox("fay")
    assert "Rejected" in words(message)


def test_the_notification_pages_list_and_test_an_account(signed_in, slack, send):
    page = signed_in("fay").get("/notifications/mine/").text
    assert "whole approvals, where a policy allows it" in page
    theirs = Destination.objects.get(audience="user:fay")
    assert signed_in("ada").get(theirs.get_absolute_url()).status_code == 200
    signed_in("fay").post(f"{theirs.get_absolute_url()}test/")
    assert slack.inbox("fay")[0]["text"].startswith("A test from Sayso")


def test_linking_brings_the_most_urgent_of_what_already_waits(ask, engine, shop, slack, send, only_fay, monkeypatch):
    monkeypatch.setattr(delivering, "MOST_TO_CATCH_UP", 1)
    ask(amount=1)
    engine.work(engine.start(shop.goodwill, 2))
    send()
    link("max")
    engine.set_policies(policy(*IN_SLACK))  # As linking does, this moves the authority.
    send()
    many, first = slack.inbox("max")
    assert many["text"].startswith("Many approvals wait")
    assert "Refund $1.00" in words(first)


def test_a_stand_in_is_sent_what_waits_decides_for_the_person_and_loses_it_in_time(
    ask, engine, cast, shop, slack, send
):
    SlackAccount.objects.exclude(user__username="abe").delete()
    run = ask("timeout: 9d", amount=1)
    engine.work(engine.start(shop.goodwill, 2))
    send()
    set_away(cast.fay, "fay", "abe", Period.read("tomorrow", ""))
    engine.work()
    send()
    first, _ = slack.inbox("abe")
    assert "You decide this for fay" in words(first)
    slack.click("abe", first, "Approve")
    send()
    assert events(run, "approval.decided")[0].data["for_user"] == "fay"
    assert "Approved by abe for fay in Slack" in words(slack.inbox("abe")[0])
    engine.move_clock(days=3)
    send()
    assert words(slack.inbox("abe")[1]).startswith("No longer yours")


def test_unlinking_takes_the_content_out_of_what_waits(ask, engine, slack, send, only_fay):
    ask()
    with admin_change(COMMAND_LINE) as record:
        SlackAccount.objects.all().delete()
        record("slack.unlinked", "fay")
    send()
    assert "77.25" not in json.dumps(slack.inbox("fay"))


# Slack in trouble.


@pytest.mark.parametrize("failure", ["hang up", 503, under_full("service_unavailable")])
def test_a_failed_post_is_retried_and_never_doubled(ask, slack, send, move_clock, caplog, only_fay, failure):
    slack.failures["chat.postMessage"] = [failure]
    ask()
    assert Destination.objects.get().error.startswith("Slack ")
    move_clock(seconds=5)
    send()
    [message] = slack.inbox("fay")
    assert "Approve" in buttons(message)
    assert Destination.objects.get().error == ""
    assert BOT_TOKEN not in caplog.text
    assert "77.25" not in caplog.text


@pytest.mark.full
def test_a_message_whose_post_got_no_answer_is_found_and_rewritten(ask, engine, slack, send, move_clock, only_fay):
    slack.failures["chat.postMessage"] = ["hang up"]
    ask()
    engine.decide("fin", "reject")
    move_clock(seconds=5)
    send()
    [message] = slack.inbox("fay")
    assert "Rejected by fin" in words(message)


def test_rewrites_past_the_workspaces_rate_wait_their_turn(ask, engine, slack, send, move_clock):
    slack.rates["chat.update"] = (1, 60)
    ask()
    engine.decide("fin", "reject")
    for rewritten in (1, 2):
        send()
        assert sum("Rejected by fin" in words(each) for each in slack.messages) == rewritten
        move_clock(seconds=61)
    assert calls(slack, "chat.update") == 3


def test_retry_after_is_honoured(ask, engine, slack, send, move_clock, only_fay):
    ask()
    slack.failures["chat.update"] = [(429, 120)]
    engine.decide("fin", "reject")
    send()
    move_clock(seconds=100)
    send()
    assert calls(slack, "chat.update") == 1
    move_clock(seconds=25)
    send()
    assert "Rejected" in words(slack.inbox("fay")[0])


@pytest.mark.full
def test_a_message_that_was_deleted_in_slack_is_given_up(ask, engine, slack, send, only_fay):
    ask()
    slack.messages.clear()
    engine.decide("fin", "approve")
    send()
    engine.work()
    send()
    assert calls(slack, "chat.update") == 1
    assert not Delivery.objects.filter(state="pending").exists()


def test_a_silent_slack_holds_up_neither_webhooks_nor_decisions(engine, shop, slack, send):
    with closing(Receiver()) as receiver:
        destinations.add(COMMAND_LINE, Channel.WEBHOOK, receiver.url, events=["approval.*"])
        engine.run(shop.goodwill, policies=policy(*IN_SLACK))
        slack.open.clear()
        sender = Sender("https://sayso.example.com", couriers())
        wait_for(lambda: sender.tick() or (slack.calls and receiver.requests), "Slack's call and the webhook")
        engine.decide("fay", "approve")
        engine.work()
        wait_for(lambda: sender.tick() or len(receiver.requests) == 2, "the second webhook")
        assert (shop.amounts, slack.messages) == ([5], [])
        slack.open.set()
        sender.finish()


def test_blocks_that_slack_refuses_give_way_to_the_link(ask, slack, only_fay):
    slack.failures["chat.postMessage"] = ["msg_blocks_too_long"]
    ask()
    [message] = slack.inbox("fay")
    assert buttons(message) == ["Open in Sayso"]
