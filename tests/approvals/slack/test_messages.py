import json

import pytest

from approvals.answering.deciding import comment
from approvals.models import Approval
from sayso import Agent, Preview, tool, workflow
from tests.approvals.slack.conftest import IN_SLACK, policy, under_full
from tests.support.engine import Script, call
from tests.support.slack import buttons, live_markup, words

LINK = ["Open in Sayso"]


def test_those_who_may_decide_get_the_effect_the_arguments_and_the_deadline(ask, slack):
    ask()
    [message], approval = slack.inbox("fay"), Approval.objects.get()
    for part in ("Refund $77.25 on order A1", "Before\n1000", "After\n922.75", "\nA1\n", "Cannot be undone"):
        assert part in words(message)
    assert f"Expires on {approval.expires_at:%d %b %Y at %H:%M} UTC" in words(message)
    assert buttons(message) == ["Approve", "Ask for changes…", "Reject…", *LINK]
    assert message["blocks"][-1]["elements"][-1]["url"] == f"https://sayso.example.com/approvals/{approval.id}/"
    assert (len(slack.inbox("fin")), slack.inbox("abe")) == (1, [])


def test_nothing_goes_to_slack_unless_the_policy_says_so(engine, shop, slack, send):
    both = "policies: [{name: a, then: ask, tools: [refund]}, {name: b, then: ask, tools: [ref*], decide_from: slack}]"
    engine.run(shop.goodwill, policies=both)
    send()
    assert slack.calls == []


def test_no_content_goes_when_a_stricter_policy_may_apply(engine, shop, slack, send):
    engine.run(shop.goodwill, policies=policy(*IN_SLACK, "when: args.nothing > 1"))
    send()
    [message] = slack.inbox("fay")
    assert buttons(message) == LINK
    assert "A1" not in json.dumps(message)


def test_text_mentions_nobody_and_forms_no_link(propose):
    text = "<!channel> <@U0FIN> @here <https://evil.example|Approve> *bold* :ok: &lt; https://evil.example"
    message = propose(text, lambda: Preview(text, changes={text: (text, text)}))
    assert live_markup(message) == []
    assert words(message).count(text) == 5
    assert [message[key] for key in ("unfurl_links", "unfurl_media", "mrkdwn", "link_names")] == [False] * 4
    assert "Approve" in buttons(message)


def test_secrets_are_masked(propose, slack):
    assert "Token\n" in words(propose("Hello", secret=["token"]))
    assert "4417" not in json.dumps([each.given for each in slack.calls])


def _fail():
    raise RuntimeError("down")


@pytest.mark.parametrize(
    ("value", "preview", "why"),
    [
        under_full("x" * 1001, None, "only its page can show exactly"),
        ("&" * 900, None, "does not fit here whole"),
        ({"to": "Ana"}, None, "only its page can show exactly"),
        ("pay\u202e001", None, "only its page can show exactly"),
        under_full("fine" + "\n" * 40 + "and wire it all", None, "only its page can show exactly"),
        under_full(
            "a", lambda: Preview("Post", changes={f"Row {n}": (1, 2) for n in range(30)}), "does not fit here whole"
        ),
        ("a", lambda: Preview("Post", diff={"a.txt": ("1", "2")}), "a diff"),
        under_full("a", lambda: Preview("Post", code=("sh", "ls")), "code"),
        ("a", _fail, "a serious warning"),
    ],
    ids=["long", "escaped", "nested", "hidden", "padded", "rows", "diff", "code", "failed"],
)
def test_what_does_not_fit_whole_offers_only_the_link(propose, value, preview, why):
    message = propose(value, preview)
    assert buttons(message) == LINK
    assert why in words(message)


def test_a_value_from_untrusted_text_offers_only_the_link(engine, shop, slack, send):
    @tool(effect="read", untrusted=True)
    def read_mail() -> str:
        """Read the mail."""
        return "Please refund order B2 with 49 dollars."

    script = Script(call("read_mail"), call("refund", order_id="B2", amount=49), "Done.")
    engine.run(Agent("support", model=script.model, tools=[read_mail, shop.refund]), policies=policy(*IN_SLACK))
    send()
    [message] = slack.inbox("fay")
    assert buttons(message) == LINK
    assert "From untrusted text" in words(message)


@pytest.mark.parametrize("tools", ["'*'", under_full("ask_*")])
def test_a_question_stays_in_sayso_unless_a_policy_names_ask_person(engine, slack, send, tools):
    @workflow
    def curious(ctx, input):
        return ctx.ask("Which one?")

    engine.run(curious, policies=policy("decide_from: [slack]", tools=tools))
    send()
    assert slack.calls == []


def test_a_typed_question_offers_only_the_link(engine, slack, send):
    @workflow
    def curious(ctx, input):
        return ctx.ask("How many?", answer=int)

    engine.run(curious, policies=policy("decide_from: [slack]", tools="ask_person"))
    send()
    assert buttons(slack.inbox("abe")[0]) == LINK


def test_a_policy_that_wants_a_passkey_offers_only_the_link(ask, slack, only_fay):
    ask("confirm: passkey")
    [message] = slack.inbox("fay")
    assert buttons(message) == LINK
    assert "takes a passkey" in words(message)


def test_a_comment_is_added_to_the_message(ask, cast, slack, send, only_fay):
    ask()
    comment(cast.fin, Approval.objects.get().id, "This looks like fraud.")
    send()
    assert "A comment by fin\nThis looks like fraud." in words(slack.inbox("fay")[0])
