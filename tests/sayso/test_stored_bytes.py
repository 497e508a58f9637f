"""Bytes that every later version must write and read the same: journals hold them, and keyed hashes are over them."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from sayso import codec


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ([None, True, -7, 2**70, 5.0, 1e22, 1e-7], b"[null,true,-7,1180591620717411303424,5.0,1e+22,1e-07]"),
        ('é\0\n"\ud800', b'"\xc3\xa9\\u0000\\n\\"\xed\xa0\x80"'),
        (float("inf"), b"Infinity"),
        (Decimal("1.50"), b'{"$":["decimal","1.50"]}'),
        (b"\xff", b'{"$":["bytes","/w=="]}'),
        (datetime(2031, 1, 2, 3, 4, tzinfo=UTC), b'{"$":["datetime","2031-01-02T03:04:00+00:00"]}'),
        (date(2031, 1, 2), b'{"$":["date","2031-01-02"]}'),
        (time(3, 4), b'{"$":["time","03:04:00"]}'),
        (timedelta(1, 2, 3), b'{"$":["timedelta",[1,2,3]]}'),
        (UUID(int=1), b'{"$":["uuid","00000000000000000000000000000001"]}'),
        ((1, "a"), b'{"$":["tuple",[1,"a"]]}'),
        ({"$": 1}, b'{"$":["map",[["$",1]]]}'),
    ],
)
def test_a_value_has_the_bytes_that_it_always_had(value, stored):
    assert (codec.encode(value), codec.fingerprint(value), codec.decode(stored)) == (stored, stored, value)


def test_a_fingerprint_has_its_keys_in_the_order_that_it_always_had():
    value = {"é": 1, "b": {9: 0, 10: 0}, "B": 2}
    assert codec.fingerprint(value) == '{"B":2,"b":{"$":["map",[[10,0],[9,0]]]},"é":1}'.encode()
