"""A text that is masked piece by piece shows nothing that masking it whole would hide."""

import random

import pytest

from runs.redaction.masking import Mask
from runs.redaction.partial import PartialMask
from runs.redaction.patterns import MASK, compile_any

PATTERNS = [
    r"\b\d{3}\b", r"\d+-\d+", r"(?i)ab+a", r"a|ab|abb", r"abb|a", r"a.*?1", r"(?s)b.+b", r"^a\w", r"(?m)^b+$", r"1a$",
    r"é\w*\b", r"\Bb\B", r"a(?:-1)?", r"[^ ]{4,}", r"•+1", r"b\Z", r"(?<=a)1+(?!b)",
]  # fmt: skip
ALPHABET = "aaabbB111- \né"


def mask_for(values=(), patterns=()):
    return Mask.of([{"names": [], "values": list(values)}], [compile_any(each) for each in patterns])


def shown_after(mask, *pieces):
    partial = PartialMask(mask.patterns)
    return "".join(map(partial.add, pieces))


def test_however_a_text_is_cut_what_is_shown_begins_the_masked_whole():
    chance, live = random.Random(21), 0
    for _ in range(4000):
        text = "".join(chance.choices(ALPHABET, k=chance.randint(1, 30)))
        starts = [chance.randrange(len(text)) for _ in range(chance.randint(0, 3))]
        values = [text[start : start + chance.randint(3, 10)] for start in starts]
        patterns = chance.sample(PATTERNS, chance.randint(0, 2))
        cuts = sorted(chance.choices(range(len(text)), k=chance.randint(0, len(text))))
        pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]

        mask = mask_for(values, patterns)
        shown = shown_after(mask, *pieces)
        assert mask.value(text).startswith(shown), (pieces, values, patterns)
        live += MASK in shown
    assert live > 1000


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Nothing to hide.", "Nothing to hide."),
        ("It is hunt", "It is "),
        ("It is hunting.", "It is hunting."),
        ("It is hunter2", "It is "),
        ("It is hunter2.", f"It is {MASK}."),
        ("Call 555-", "Call "),
        ("Call 555 now", "Call 555 now"),
        ("Call 555-0100 now", f"Call {MASK} now"),
    ],
)
def test_only_what_could_still_become_a_match_is_held_back(text, shown):
    assert shown_after(mask_for(["hunter2"], [r"\d{3}-\d{4}"]), *text) == shown


def test_a_long_text_that_is_held_back_is_not_searched_again_for_each_piece(monkeypatch):
    [pattern], searched = mask_for(patterns=[r"(?s)BEGIN.*END"]).patterns, []
    search = pattern.undecided_from
    monkeypatch.setattr(pattern, "undecided_from", lambda text, at: searched.append(len(text)) or search(text, at))

    assert shown_after(Mask(patterns=(pattern,)), "Key: BEGIN", *["0123456789"] * 20_000) == "Key: "
    assert sum(searched) < 20 * 200_000
