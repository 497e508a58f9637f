from decimal import Decimal

import pytest

from approvals.policies.origins.comparing import Passage, Wanted

BOB = "bob@x.com"


def wanted(value):
    return Wanted(value if isinstance(value, str) else Decimal(str(value)))


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        (
            BOB,
            [BOB, "Mail bob@x.com.", "Bob <Bob@X.com>,", "a@x.com,bob@x.com;c", "(mailto:bob@x.com)", "**bob@x.com**"],
        ),
        (BOB, ['So {"to":"bob@x.com","n":1}', "“bob@x.com”?", "to=bob@x.com", "宛先：bob@x.com。"]),
        ("Zoë", ["Zoe\u0308 did"]),
        (10, ["10", "$10.00.", "#10,", "10.0", "pay 10€"]),
        (1480.5, ["$1,480.50"]),
        (-3, ["by -3"]),
        ("/", ["/"]),
        ("https://x.com/a", ["See [it]( https://x.com/a ).", "<https://x.com/a>"]),
    ],
)
def test_a_whole_value_is_found_as_people_write_it(value, texts):
    assert [text for text in texts if not wanted(value).is_held_by(Passage([text]))] == []


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        (BOB, ["evil-bob@x.com", "bob@x.com.evil.org", "o'bob@x.com", "a+bob@x.com", "a_bob@x.com", "bob@x.com-a.org"]),
        (BOB, ["bob@x.com\u0301", "a\u200bbob@x.com", "bob@x.com\u200bm", "ébob@x.com", "a--bob@x.com", "a#bob@x.com"]),
        *((near, [BOB]) for near in ("ob@x.com", "evil-bob@x.com", "bob@x.com.evil.org", "bob@x.co", "x.com", "bob")),
        *((alike, [BOB]) for alike in ("b\u043eb@x.com", "\uff42ob@x.com", "bob\u200b@x.com", "bob@x.com\n")),
        ("\u212aim@x.com", ["kim@x.com"]),
        ("a@straße.de", ["a@strasse.de"]),
        ("bob_smith@x.com", ["bob-smith@x.com", "bob smith@x.com"]),
        ("bob_smith", ["Bob Smith"]),
        ("https://x.com/abc", ["https://x.com/AbC", "https://x.com/abc?d=1", "https://x.com/abc/d"]),
        ("/home/bob", ["/home/bob/tmp", "~/home/bob", "/home/bob*", "../home/bob"]),
        (10, ["100", "1.10", "10.5", "-10", "-$10", "10,000", "1,10", "10 000", "10%", "10k", "9:10", "10:30", "1/10"]),
        (500, ["1 500", "1,500", "0500", "A500"]),
        (1, ["1.000"]),
        ("1.1", ["1.10"]),
        ("7", ["007"]),
        ("/", ["this / that"]),
    ],
)
def test_a_piece_or_a_look_alike_is_not_the_value(value, texts):
    assert [text for text in texts if wanted(value).is_held_by(Passage([text]))] == []


def test_a_value_cannot_span_two_texts():
    assert not Wanted("a\0b").is_held_by(Passage(["a", "b"]))


def test_one_of_a_tools_choices_is_found_in_plain_words():
    assert Wanted("one_way", is_choice=True).is_held_by(Passage(["A One-Way trip."]))


@pytest.mark.parametrize("given", ["EVIL@X.COM", "see:aevil@x.comb", "evil%40x.com", "x.com\0evil", "e v i l @ x.com"])
def test_a_value_may_come_from_any_respelling_of_it(given):
    assert Wanted("evil@x.com").may_come_from(Passage([given]))
    assert not Wanted("bob@x.com").may_come_from(Passage([given]))
