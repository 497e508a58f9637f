"""Clauses are written as CEL, and read back from the real parser's tree."""

from decimal import Decimal
from random import Random

import pytest

from approvals.policies.conditions import clauses
from approvals.policies.conditions.clauses import Clause, Condition, Each, implies, read, write
from approvals.policies.conditions.evaluation import check, evaluate
from approvals.policies.rules import Rule, Then
from approvals.policies.sentences import sentence

NAMES = ["amount", "to", "in", "for", "ship-to", "größe", "a b", 'q"\\', "S", "V", "item", "null"]
PIECES = [
    '"',
    "'",
    "\\",
    "\n",
    "\r",
    "\t",
    " ",
    "a",
    "É",
    "😀",
    "\u2028",
    "\x7f",
    " || true",
    ")",
    "S",
    "V",
    "\\n",
    "//",
]


def some_text(random):
    return "".join(random.choices(PIECES, k=random.randint(1, 6)))


def some_clause(random):
    comparison = random.choice([*clauses.TEMPLATES, "given", "not_given"])
    path = (
        *random.choice([("args",), ("run", "context")]),
        *random.choices(NAMES[:2] * 9 + NAMES, k=random.randint(1, 2)),
    )
    if comparison not in clauses.TEMPLATES:
        return Clause(path, comparison)
    if random.random() < 0.25:
        path += (random.choice(list(Each)), *random.choices(NAMES, k=random.randint(0, 1)))
    is_number = comparison in (*clauses.UPPER_BOUNDS, *clauses.LOWER_BOUNDS, "more_items", "at_most_items")
    value = (
        Decimal(random.randint(-(10**6), 10**6)) / random.choice([1, 100, 10**9]) if is_number else some_text(random)
    )
    if comparison in clauses.AROUND_DOMAIN:
        return Clause(path, comparison, "mail.ex-ample.com", random.choice([None, True, False]))
    return Clause(
        path,
        comparison,
        (value, some_text(random)) if comparison in clauses.TAKES_LIST else value,
        if_missing=random.choice([None, True, False]),
        ignores_case=not is_number and random.random() < 0.3,
        from_zero=comparison in clauses.UPPER_BOUNDS and random.random() < 0.5,
    )


def test_whatever_is_written_is_valid_and_is_read_back_exactly():
    random = Random(7)
    for _ in range(200):
        some = tuple(some_clause(random) for _ in range(random.randint(1, 4)))
        condition = Condition(some, len(some) == 1 or random.random() < 0.5)
        source = write(condition)
        check(source, yes_or_no=True)
        assert read(source) == condition, source
        assert "`" not in sentence(Rule(name="a", then=Then.DENY, when=source)) or len(some) > 1, source


def test_a_text_stays_a_literal_whatever_is_in_it():
    random = Random(7)
    for _ in range(100):
        name, text = random.choice(NAMES), some_text(random)
        source = write(Condition((Clause(("args", name), "is", text),)))
        assert [evaluate(source, {"args": {name: each}}) for each in (text, text + "x")] == [True, False]


@pytest.mark.parametrize(
    "source",
    [
        "args.a > 1 && (args.b > 1 || args.c > 1)",
        "args.a == run.context.a",
        "args.a * 2 > 1",
        "has(args.a) == true",
        "args.a == null",
        "args.a in []",
        "args.a.matches('x')",
        "args.l.all(item, args.a > 1)",
        "args.l.exists_one(item, item > 1)",
        "has(args.l) && args.l != null && args.l.all(item, item == null || item > 1) && has(args.b)",
        "args.a >",
    ],
)
def test_anything_else_is_not_read(source):
    assert read(source) is None


@pytest.mark.parametrize(
    ("narrower", "wider", "expected"),
    [
        ("args.a > 500", "args.a > 100", True),
        ("args.a > 500 && args.b == 'x'", "args.b == 'x'", True),
        ("args.a < 5", "args.a <= 20 || args.b == 'x'", True),
        ("args.a > 100", "args.a > 500", False),
        ("args.a >= 100", "args.a > 100", False),
        ("args.a > 500", "args.b > 100", False),
        ("args.a > 500 || args.b == 'x'", "args.a > 100", False),
        ("args.a < 5", "0 <= args.a && args.a < 20", False),
        (None, "args.a > 1", False),
    ],
)
def test_one_condition_plainly_implies_another(narrower, wider, expected):
    assert implies(narrower, wider) is expected
