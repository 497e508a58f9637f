"""An outside agent's conversation is sent and stored as its changes, and is shown whole."""

import html
import json
import random
import re
import tracemalloc
from itertools import count

import pytest
from django.db.models import Sum
from django.db.models.functions import Length
from sayso_client.changes import ConfirmedMessages

from runs.actions import messages
from runs.actions.schemas import ActionIn
from runs.history import History
from runs.history_cache import HistoryCache
from runs.journal import Entry, Journal, Type, locked, splices
from runs.journal.records import RecordOf
from runs.models import Event, Run
from runs.redaction import patterns
from runs.redaction.masking import mask_of, shown_records
from runs.search import contents
from runs.sent_messages import Sent, SentMessages, conversation_at
from sayso import codec
from tests.runs.actions.test_actions import bot  # noqa: F401
from tests.support.api import problem
from tests.support.engine import ALLOW_ALL, events

RULES = [f"Rule {n}: be kind to customer number {n}, and check the order first." for n in range(100)]


def said(role, content):
    return {"role": role, "content": content}


def talk(n):
    return [said(role, f"{role} {at} " + "word " * 20) for at in range(n + 1) for role in ("user", "assistant")]


def prompt(*lines, between="\n"):
    return said("system", between.join([*RULES[:50], *lines, *RULES[50:]]))


KINDS = {
    "a fixed prompt": lambda n: [prompt(), *talk(n)],
    "a time in the prompt": lambda n: [prompt(f"It is 12:{n}."), *talk(n)],
    "a time in a prompt of one line": lambda n: [prompt(f"It is 12:{n}.", between=" "), *talk(n)],
    "a time in the middle": lambda n: [prompt(), *talk(n)[:n], said("system", f"It is 12:{n}."), *talk(n)[n:]],
    "a time at the end": lambda n: [prompt(), *talk(n), said("system", f"It is 12:{n}.")],
    "a sliding window": lambda n: [prompt(), *talk(n)[-9:]],
    "a summary": lambda n: [prompt(), said("user", f"So far: {n // 8}"), *talk(n)[n // 8 * 12 :]],
    "changing tools": lambda n: [prompt(*(f"The tool t{at} does a job." for at in range(n % 3, n % 5 + 3))), *talk(n)],
}


class Channel:
    """The client's and the server's halves, with no database between them."""

    def __init__(self):
        self.client, self.server, self.records = ConfirmedMessages(), SentMessages(), []

    def send(self, conversation):
        """Returns the bytes sent and the bytes stored."""
        changes = self.client.changes("t", conversation)
        given = json.dumps({"message_changes": changes} if changes else {"messages": conversation})
        action = ActionIn(agent="a", thread="t", key="k", tool="t", args={}, **json.loads(given))
        change, id = messages.record(messages.messages_in(action, self.server), self.server)
        stored = [codec.encode(entry.data) for entry in change.entries]
        self.records += [RecordOf(Type.SAID, codec.decode(each), seq=len(self.records) + 1, at=None) for each in stored]
        assert self.server.catch_up(self.records).named(id) == [Sent(**each) for each in conversation]
        self.client.remember("t", id, conversation)
        return len(given), sum(map(len, stored))

    def hears(self, conversation):
        before = len(self.records)
        self.send(conversation)
        return any(each.data["heard_person"] for each in self.records[before:])


@pytest.mark.parametrize("kind", KINDS)
def test_an_action_sends_and_stores_little_more_than_its_new_messages(kind):
    channel = Channel()
    _, *later = (channel.send(KINDS[kind](n)) for n in range(60))
    assert max(map(max, later)) < 800


def test_two_agents_that_share_a_thread_each_store_only_their_changes():
    channel = Channel()
    other = [said("user", f"Look into case {n}. " * 9) for n in range(40)]
    sizes = [channel.send(each)[1] for n in range(10, 20) for each in ([prompt(), *talk(n)], other[:n])]
    assert max(sizes[2:]) < 600


def test_a_message_that_keeps_growing_is_stored_whole_only_now_and_then():
    channel, texts = Channel(), ["\n".join(RULES[:n]) for n in range(5, 100)]
    assert sum(channel.send([said("user", text)])[1] for text in texts) < sum(map(len, texts)) / 3


def test_many_new_messages_are_not_each_compared_with_a_huge_one(monkeypatch):
    channel, compared = Channel(), []
    channel.send([said("user", "x" * 400_000)])
    monkeypatch.setattr(channel.client, "changes", lambda *given: None)
    monkeypatch.setattr(splices, "text_pieces", lambda new, base: compared.append(len(base)) or [len(new)])
    channel.send([said("user", f"{n} " * 200) for n in range(50)])
    assert sum(compared) <= 2_000_000


def test_any_series_of_changes_gives_back_exactly_what_was_sent():
    pick, channel, conversation, numbers = random.Random(7), Channel(), [prompt(), *talk(2)], count()
    for _ in range(400):
        at, conversation = pick.randrange(len(conversation)), list(conversation)
        lines = conversation[at]["content"].split("\n")
        lines.insert(
            pick.randrange(len(lines)), pick.choice([f"é😀 {next(numbers)}\r", "", lines.pop()]) if lines[1:] else ""
        )
        conversation[at : at + pick.randrange(3)] = pick.choice(
            [[said(conversation[at]["role"], "\n".join(lines))], [said("user", "Yes.")], [prompt()], talk(1)[::-1], []]
        )
        channel.send(conversation := conversation[-30:] or talk(0))


@pytest.mark.parametrize("kind", ["a fixed prompt", "a time in the prompt", "a time at the end", "a sliding window"])
def test_the_user_is_heard_when_they_speak_and_not_when_something_else_changes(kind):
    channel, yes, answer = Channel(), said("user", "Yes."), said("assistant", "Done.")

    def ending(minute, *more):
        whole = KINDS[kind](6)
        whole = [{**each, "content": each["content"].replace("12:6", f"12:{minute}")} for each in whole]
        cut = len(whole) - (kind == "a time at the end")
        return [*whole[:cut], *more, *whole[cut:]]

    endings = [[yes], [yes], [yes, answer], [yes, answer, yes], [yes, answer, yes]]
    assert [channel.hears(ending(n, *more)) for n, more in enumerate(endings)] == [True, False, False, True, False]


def shown_with(page, approval):
    text = page.get(approval.get_absolute_url()).text
    [link] = re.findall(r'href="([^"]+/conversation/)">The whole conversation', text)
    return text, html.unescape(page.get(link).text)


def test_each_approval_shows_the_conversation_that_it_was_asked_with(engine, bot, signed_in):  # noqa: F811
    words = [said("user", "Refund me."), said("assistant", "The kettle is dented.")]
    bot.ask("a", messages=[prompt("It is noon."), said("user", "Soon forgotten."), *words])
    bot.ask("b", args={"amount": 6}, messages=[prompt("It is night."), *words])
    (_, first), (page, second) = (shown_with(signed_in("abe"), each.approval) for each in engine.pending())

    marks = ("It is noon.", "Soon forgotten.", "It is night.", RULES[0], RULES[-1], "Refund me.")
    assert [mark in first for mark in marks] == [True, True, False, True, True, True]
    assert [mark in second for mark in marks] == [False, False, True, True, True, True]
    assert re.search(r"stated reason.{,300}The kettle is dented", page, re.DOTALL)


def test_a_changed_message_is_read_and_masked_whole(engine, bot, api):  # noqa: F811
    engine.set_policies(ALLOW_ALL)
    patterns.add(engine.cast.ada, r"BEGIN PRIVATE KEY[^!]{1,200}?END PRIVATE KEY")
    keys = [f"-----BEGIN PRIVATE KEY-----\n{body * 10}\n-----END PRIVATE KEY-----" for body in ("QUJD", "WFla")]
    action, _ = (bot.ask(str(n), messages=[prompt(key)]) for n, key in enumerate(keys))

    assert events(Run(id=action["run"]), Type.SAID)[-1].data["messages"] == [prompt(keys[1])]
    assert Event.objects.filter(type=Type.SAID).aggregate(size=Sum(Length("payload")))["size"] < 8000
    shown = json.dumps(api("ada").items(f"/runs/{action['run']}/events"))
    assert (shown.count(RULES[-1]), "WFla" in shown) == (2, False)


def test_a_history_of_masked_events_has_the_new_lines_of_a_message(engine, bot):  # noqa: F811
    patterns.add(engine.cast.ada, "customer number 7")
    for key in ("a", "b"):
        bot.ask(key, messages=[prompt(f"Order {key}-4711 is due.")])
    assert "Order b-4711 is due." in History(shown_records(Run.objects.get())).said[-1].data["messages"][0]["content"]


@pytest.mark.parametrize(("line", "is_whole"), [("It is night.", False), ("It is secret.", True)])
def test_only_the_new_lines_of_a_message_are_indexed_unless_it_has_to_be_masked(engine, bot, line, is_whole):  # noqa: F811
    patterns.add(engine.cast.ada, r"first\.\sIt is secret")
    for key, each in enumerate(["It is noon.", line]):
        bot.ask(str(key), messages=[prompt(each)])
    run = Run.objects.get()
    [text] = (each.text(mask_of(run)) for each in contents.of_run(run, events(run, Type.SAID)[-1]))
    assert (RULES[0] in text, line in text) == (is_whole, not is_whole)


def test_a_late_action_reads_no_earlier_event(engine, bot, monkeypatch):  # noqa: F811
    engine.set_policies(ALLOW_ALL)
    decoded, decode = [], Journal.decode
    for n in range(9):
        if n == 8:
            monkeypatch.setattr(Journal, "decode", lambda *given: decoded.append(1) or decode(*given))
        action = bot.ask(str(n), messages=KINDS["a time in the prompt"](n), claim_key="mine")
        assert bot.report(action).json()["state"] == "done"
    assert not decoded


def test_a_thread_is_read_without_holding_every_form_of_a_long_message(engine, bot):  # noqa: F811
    size, run = 200_000, bot.ask(messages=[said("system", "x" * 200_000)])["run"]
    [first] = events(Run(id=run), Type.SAID)
    edit = {"at": 0, "of": [first.seq, 0], "pieces": [[0, size], 1]}
    change = {"messages": [said("system", "!")], "heard_person": False, "base": 0, "order": [1], "edits": [edit]}
    with locked(run) as journal:
        last = [journal.append(Entry(Type.SAID, change)) for _ in range(100)][-1][0]

    tracemalloc.start()
    try:
        assert len(History.of(journal.run).said) == len(HistoryCache().take(journal).said) == 101
        assert conversation_at(journal.run, last.seq) == [("system", "x" * size + "!")]
        assert tracemalloc.get_traced_memory()[1] < 40 * size
    finally:
        tracemalloc.stop()


def test_messages_that_the_first_release_stored_are_built_on(engine, bot):  # noqa: F811
    run = Run(id=bot.ask("a", messages=talk(0))["run"])
    with locked(run.id) as journal:
        journal.append(Entry(Type.SAID, {"messages": talk(1)[2:], "heard_person": True}))
    bot.ask("b", messages=talk(2))

    last = events(run, Type.SAID)[-1]
    assert last.data["messages"] == talk(2)[4:]
    assert [each._asdict() for each in conversation_at(Run.objects.get(), last.seq)] == talk(2)


WRONG = {
    "[0, 2] is no part": [[0, 2]],
    "[-1, 0] is no part": [{"edit": -1, "parts": []}],
    "[9, 2] is no part": [{"edit": 0, "parts": [[9, 2]]}],
    "come to more than": [[0, 1]] * 1000,
    "or 5,242,880 characters": [{"edit": 0, "parts": [[0, 5000]] * 1100}],
    "messages.0.role: is not expected here.": [{"edit": 0, "role": "system", "parts": ["Hi."]}],
    "messages.0.parts: is missing.": [{"edit": 0}],
    "messages.0.role: is missing.": [{"content": "Hi."}],
    "messages.0: must have at least 2 items.": [[0], [0]],
    "messages.0.parts.0.str: must be text": [{"edit": 0, "parts": [5, 5]}],
}


def test_changes_that_cannot_be_applied_are_refused_with_the_first_cause_and_leave_nothing(bot):  # noqa: F811
    since = bot.ask("a", messages=[prompt()])["messages_id"]
    before = Event.objects.count()
    for words, items in WRONG.items():
        detail = problem(bot.send("b", message_changes={"since": since, "messages": items}), 422)
        assert words in detail
        assert not re.search(r"\.1\b", detail)
    unknown = bot.send("b", message_changes={"since": "other", "messages": []})
    assert "Send all of `messages`" in problem(unknown, 409)
    assert Event.objects.count() == before
