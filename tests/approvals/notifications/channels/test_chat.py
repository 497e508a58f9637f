import re

import pytest

from approvals.models import Approval, Channel
from approvals.notifications import destinations
from sayso.exceptions import Invalid


def test_a_group_hears_only_of_what_is_its_to_decide(cast, new_receiver, ask, send):
    finance, managers, everything, abe = (new_receiver() for _ in range(4))
    for chat, audience in ((finance, "group:finance"), (managers, "group:managers"), (abe, "user:abe")):
        destinations.add(cast.ada, Channel.CHAT, chat.chat_url, audience=audience)
    destinations.add(cast.ada, Channel.CHAT, everything.chat_url, with_summary=True)
    ask()
    send()
    assert finance.seen("title") == everything.seen("title") == ["Approval needed: refund by goodwill"]
    assert managers.requests == abe.requests == []
    assert "77.25" not in finance.seen("message")[0]
    assert "Refund $77.25" in everything.seen("message")[0]


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_a_summary_cannot_mention_anyone_or_make_a_link(cast, receiver, ask_with_summary, send, format):
    ask_with_summary("<!channel> @everyone [Approve](https://example.net) <b>now</b> *safe*")
    destinations.add(cast.ada, Channel.CHAT, f"{receiver.chat_url}?format={format}", with_summary=True)
    send()
    [message] = receiver.seen("message")
    assert "everyone" in message
    assert [each for each in ("<!channel", "@everyone", "[Approve]", "//example.net", "<b>") if each in message] == []
    assert format != "markdown" or "*safe*" not in message


def test_a_failing_chat_is_retried_and_its_url_is_never_repeated(cast, receiver, ask, send, move_clock, caplog):
    destinations.add(cast.ada, Channel.CHAT, f"{receiver.chat_url}?redirect=yes")
    receiver.statuses = [307]
    ask()
    send()
    assert [each.error for each in destinations.failing()] == ["The service answered 307."]
    move_clock(seconds=6)
    send()
    assert [request.path for request in receiver.requests] == ["/chat/t0ken"] * 2
    assert not destinations.failing()
    assert "t0ken" not in caplog.text


@pytest.mark.parametrize("url", ["", "nonsense", "nosuch://127.0.0.1/t0ken", "json://127.0.0.1/t0ken?template=notes"])
def test_a_url_that_is_no_chat_is_refused_without_being_repeated(cast, url):
    with pytest.raises(Invalid) as refused:
        destinations.add(cast.ada, Channel.CHAT, url)
    assert "t0ken" not in str(refused.value)


def test_a_digest_lists_only_as_much_as_discord_takes(cast, receiver, ask_with_summary, send, monkeypatch):
    monkeypatch.setattr("apprise.plugins.discord.NotifyDiscord.notify_url", receiver.url)
    receiver.refuses = lambda body: len(body["content"].encode("utf-16-le")) // 2 > 2000
    destinations.add(cast.ada, Channel.CHAT, f"discord://{'1' * 18}/{'t' * 64}", with_summary=True)
    for number in range(10):
        ask_with_summary(f"Post {number} " + "long 🙂 " * 50)
    send()
    [content] = receiver.seen("content")
    assert not destinations.failing()
    listed = re.findall(r"/approvals/(\w+)/", content)
    assert 1 < len(listed) == Approval.objects.filter(id__in=listed).count()
    assert content.endswith(f"And {10 - len(listed)} more: https://sayso.example.com/approvals/")


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_a_notice_that_is_too_long_for_a_service_keeps_its_link(
    cast, receiver, ask_with_summary, send, monkeypatch, format
):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 160)
    destinations.add(cast.ada, Channel.CHAT, f"{receiver.chat_url}?format={format}", with_summary=True)
    ask_with_summary("*a* & b " * 30)
    send()
    [message] = receiver.seen("message")
    assert (len(message) <= 160, Approval.objects.get().id in message) == (True, True)
