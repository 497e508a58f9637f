from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from approvals.policies.conditions.evaluation import check, evaluate
from approvals.policies.conditions.library import InvalidCondition
from approvals.policies.conditions.values import Unevaluable, facts, truth
from approvals.policies.rules import CallFacts

DOUBT = "cannot be evaluated"
NAN = float("nan")


def answer(source, args, schema=None):
    call = CallFacts(agent="support", tool="refund", effect="write", args=args, schema=schema or {}, flags=("edited",))
    check(source, yes_or_no=True)
    try:
        return truth(evaluate(source, facts(call)))
    except Unevaluable:
        return DOUBT


@pytest.mark.parametrize(
    ("source", "x"),
    [
        ("args.missing > 1", 1),
        ("args.x", "yes"),
        ("args.x", 1),
        ("args.x == 500", "500"),
        ("args.x != 500", "500"),
        ("!(args.x == 500)", "500"),
        ("args.x == '500'", 500),
        ("args.x > 500", "600"),
        ("args.x in [500, 600]", "500"),
        ("500 in args.x", ["500"]),
        ("500 in args.x", {"500": 1}),
        ("args.x == [500]", ["500"]),
        ("args.x != {'a': 500}", {"a": "500"}),
        ("args.x.exists(n, n == 500)", ["500"]),
        ("args.x == true", "true"),
        ("args.x == 1", True),
        ("args.x > 500", None),
        ("args.x > 500", NAN),
        ("args.x != 500", NAN),
        ("args.x < 500", float("-inf")),
        ("1 in args.x", [NAN]),
        ("double(args.x) > 500.0", "NaN"),
        ("args.x == 'ana@example.com'", "ana@example.com\0.evil.test"),
        ("args.x.endsWith('@example.com')", "ana@example.com\0@evil.test"),
        ("args.x.contains('rm')", "ls\0; rm"),
        ("args.x.exists(k, k == 'a')", {"a\0b": 1}),
        ("args.x.join(' ').contains('rm')", ["ls\0", "rm"]),
        ("args.x.matches('a')", "a\ud800"),
        ("args.x.startsWith('5')", 500),
        ("1 / args.x > 0", 0),
        ("args.x * 2 > 0", "5"),
        ("args.x[2] == 1", [1]),
        ("args.x[-1] == 1", [1]),
        ("has(args.x.y)", None),
        ("int(args.x) > 0", 10**400),
        ("args.x.all(a, args.x.all(b, a + b >= 0))", list(range(1000))),
    ],
)
def test_what_is_in_doubt_is_neither_true_nor_false(source, x):
    assert answer(source, {"x": x}) == DOUBT


@pytest.mark.parametrize(
    ("source", "x"),
    [
        ("args.x == 20 && args.x == 20.0 && args.x in [20u]", 20.0),
        ("args.x < 20.5 && args.x > -1", 20),
        ("args.x * 2 > 4.5 && args.x * 2 == 5 && -args.x < 0", 2.5),
        ("args.x + 0.2 == 0.3", 0.1),
        ("args.x / 2 == 3.5 && args.x % 2 == 1", 7),
        ("args.x > 500", 10**400),
        ("args.x != 9007199254740992", 2**53 + 1),
        ("args.x > 20", Decimal("20.000000000000000000000000000001")),
        ("size(args.x) > 1.5 && args.x.size() == 2", "né"),
        ("args.x == null && args.x != 5", None),
        ("args.x.lowerAscii().matches('^a.*z$') && 'z' in args.x.split('-')", "A-z"),
        ("args.x.map(n, n * 2).filter(n, n > 2) == [4] && args.x.exists_one(n, n == 1)", [1, 2]),
        ("args.x.exists(n, n == 2) && 2 in args.x", [NAN, "a", 2]),
        ("args.missing > 1 || args.x", True),
        ("!(args.missing > 1 && args.x)", False),
        ("has(args.x) && !has(args.y) ? true : args.y", NAN),
        ("args['x']['a b'][0] == 1 && {'a': 1}['a'] == 1", {"a b": [1]}),
        ("double(args.x) == 5.5 && string(5) == '5' && int(2.9) == 2", "5.5"),
        ("timestamp(args.x) + duration('2h') > timestamp('2030-01-01T01:00:00Z')", "2030-01-01T00:00:00Z"),
        ("timestamp(args.x).getFullYear() == 2030", "2030-01-01T00:00:00Z"),
        ("agent == 'support' && tool.name == 'refund' && !tool.reversible && 'edited' in run.flags", 0),
        ("requester.name == null && requester.groups == [] && run.context == {} && args.x == ''", ""),
    ],
)
def test_true_conditions(source, x):
    assert answer(source, {"x": x}) is True
    assert answer(f"!({source})", {"x": x}) is False


def test_an_odd_value_that_is_not_read_spoils_nothing():
    odd = {"nan": NAN, "nul": "\0", "half": "\ud800", "huge": 10**5000, "\0": object()}
    assert answer("args.amount <= 20 && size(args) == 6", {"amount": 5, **odd}) is True


class Line(BaseModel):
    price: Decimal


class Order(BaseModel):
    amount: Decimal
    tip: Decimal | None
    lines: list[Line]
    taxes: dict[str, Decimal]
    zip: str


def test_the_schema_says_which_text_is_a_decimal():
    args = {"amount": "500.00", "tip": "1", "lines": [{"price": "2.5"}], "taxes": {"vat": "3"}, "zip": "500"}
    schema = Order.model_json_schema()
    every = "args.amount == 500 && args.tip < 2 && args.lines.all(l, l.price * 2 == 5) && args.taxes.vat == 3"
    assert answer(every, args, schema) is True
    assert answer("args.zip == '500'", args, schema) is True
    assert answer("args.zip == 500", args, schema) == DOUBT
    for amount in ("NaN", "sNaN", "Infinity", "lots"):
        assert answer("args.amount > 500", args | {"amount": amount}, schema) == DOUBT
    assert answer("args.amount * 10 > 500", args | {"amount": "1e999999999"}, schema) == DOUBT


@pytest.mark.parametrize("reference", ["#/$defs/a~1b/anyOf/0", "#/%24defs/a~1b"])
def test_a_reference_may_be_escaped_or_lead_into_a_list(reference):
    defined = {"a/b": {"anyOf": [{"type": "string", "format": "decimal"}]}}
    schema = {"properties": {"amount": {"$ref": reference}}, "$defs": defined}
    assert answer("args.amount == 500", {"amount": "500.00"}, schema) is True


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("args.amount >", "ends too soon"),
        ("args.amount = 5", "write =="),
        ("args.a > 1 and args.b > 1", "&&"),
        ("agent == “support”", "straight quotes"),
        ("amount > 5", "args.amount"),
        ("tool.nmae == 'x'", "Did you mean 'name'"),
        ("args.x == True", "small letters"),
        ("args.x.startswith('a')", "startsWith"),
        ("args.x.matches('(')", "regular expression"),
        ("args.amount + 1", "true or false"),
        ("agent", "true or false"),
        ("true\0 && false", "NUL"),
        ("(" * 500 + "true" + ")" * 500, "nested|cannot be read"),
        ("1" + " + 1" * 500 + " > 0", "nested|cannot be read"),
    ],
)
def test_a_bad_condition_is_refused_with_advice(source, advice):
    with pytest.raises(InvalidCondition, match=advice):
        check(source, yes_or_no=True)


def test_threads_get_their_own_answers():
    def ask(n):
        return answer("args.x.matches('^[0-9]*[02468]$') && [1, 2].all(k, k > 0)", {"x": str(n)})

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(2000))) == [n % 2 == 0 for n in range(2000)]


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.decimals() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=5,
)
SHAPES = [f"args.a {sign} args.b" for sign in ("==", "<", "in")]
SHAPES += [f"args.a {sign} args.b == args.a" for sign in "+-*/%"]
SHAPES += [
    f"{name}(args.a) == args.b" for name in ("int", "double", "string", "size", "timestamp", "duration", "bytes")
]
SHAPES += ["args.a[args.b]", "{args.a: 1}[args.b] == 1", "args.a.matches(args.b)", "args.a.all(v, v == args.b)"]


@settings(max_examples=300, deadline=None, database=None)
@given(ANYTHING, ANYTHING)
def test_no_value_makes_a_condition_crash(a, b):
    assert {answer(shape, {"a": a, "b": b}) for shape in SHAPES} <= {True, False, DOUBT}


PIECES = [
    *"()[]{}.,?:!-+*'\"\\é😀\n",
    " in ",
    "==",
    "&&",
    "args",
    ".x",
    "1",
    "1e999",
    "'a'",
    "b'\\xff'",
    "null",
    "size",
]
PIECES += ["has", ".all(v,", "v", ".matches", "timestamp", "duration", "//", "`a b`", "'%s'.format", "'\\x00'", ".?"]


@settings(max_examples=1000, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_whatever_is_typed_is_refused_or_answered(source):
    with suppress(InvalidCondition):
        assert answer(source, {"x": [1]}) in (True, False, DOUBT)
