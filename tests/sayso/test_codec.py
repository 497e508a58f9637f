import json
from collections import UserDict
from dataclasses import dataclass
from datetime import UTC
from enum import Enum
from pathlib import PurePosixPath

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from sayso import codec

SEEDED = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
texts = st.text(st.characters(exclude_categories=()), max_size=8) | st.sampled_from(["$", "map", "\ud83d\ude00"])
keys = texts | st.integers() | st.none() | st.binary(max_size=4) | st.dates() | st.tuples(st.integers(), texts)
scalars = st.one_of(
    keys,
    st.booleans(),
    st.floats(),
    st.decimals(),
    st.uuids(),
    st.times(),
    st.timedeltas(),
    st.datetimes(timezones=st.none() | st.just(UTC)),
    st.integers(-3, 3).map(lambda number: number * 10**5000),
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner), max_leaves=12
)


def spelled(value):
    """Equal only for equal values of the same types, NaN included."""
    if isinstance(value, dict):
        return {key: spelled(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(spelled, value))
    return type(value), value if isinstance(value, int) else str(value)


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    return type(value)(map(reversed_keys, value)) if isinstance(value, list | tuple) else value


@SEEDED
@given(values)
def test_a_value_comes_back_as_it_was(value):
    assert spelled(codec.decode(codec.encode(value))) == spelled(value)


@SEEDED
@given(values)
def test_every_value_has_a_strict_json_form(value):
    json.dumps(codec.plain(value), allow_nan=False, ensure_ascii=False).encode()
    codec.as_text(value).encode()


@SEEDED
@given(values, values)
def test_a_fingerprint_ignores_the_order_of_keys_and_nothing_else(value, other):
    assert codec.fingerprint(value) == codec.fingerprint(reversed_keys(value))
    assert (codec.fingerprint(value) == codec.fingerprint(other)) == (spelled(value) == spelled(other))


@dataclass(frozen=True)
class Point:
    x: int


class Order(BaseModel):
    id: str


class Unprintable:
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        (Point(1), {"x": 1}),
        (Order(id="A1"), {"id": "A1"}),
        (Enum("Size", {"SMALL": "s"}).SMALL, "s"),
        ({"b", "a"}, ["a", "b"]),
        (UserDict(a=bytearray(b"x")), {"a": b"x"}),
        (PurePosixPath("a/b"), "a/b"),
        ({Point(1): 2}, {'{"x":1}': 2}),
        ({"$": ["int", "0x1"]}, {"$": ["int", "0x1"]}),
        ([Unprintable()], ["<unreadable Unprintable>"]),
    ],
)
def test_anything_else_becomes_its_nearest_plain_form(value, kept):
    assert codec.decode(codec.encode(value)) == kept


@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: (inner,), lambda inner: {1: inner}])
def test_nesting_without_end_is_cut_and_says_so(wrap):
    value = None
    for _ in range(5000):
        value = wrap(value)
    assert b"nested more than" in codec.fingerprint(value)
    assert "nested more than" in codec.as_text(codec.decode(codec.encode(value)))
