import pytest

from approvals.models import Channel
from approvals.notifications import destinations
from people.refusals import Invalid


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
