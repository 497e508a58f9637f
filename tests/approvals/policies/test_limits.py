import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from django.db import connection, transaction

from approvals.policies.limits import fits, give_back, reserve
from approvals.policies.rules import Draw, Limit

pytestmark = pytest.mark.on_postgresql


def draw(amount, per="ana", most="100"):
    return Draw("small", "refund", per, Decimal(amount), Limit(sum="args.amount", max=Decimal(most), window=3600))


def test_totals_are_exact_and_kept_per_key(db):
    assert [reserve(draw("0.1", most="0.3"), f"op{n}") for n in range(4)] == [True, True, True, False]
    assert not fits(draw("1e-30", most="0.3"), "tiny")
    assert not reserve(draw("1e400", per="bo"), "huge")
    assert reserve(draw("0.3", per="bo", most="0.3"), "other")


def test_an_operation_reserves_once_and_can_give_back(db):
    assert reserve(draw(60), "a")
    assert reserve(draw(60), "a")
    assert fits(draw(60), "a")
    assert fits(draw(40), "b")
    assert not fits(draw(41), "b")
    give_back("a")
    assert fits(draw(100), "b")


def test_the_window_slides(db, move_clock):
    assert reserve(draw(100), "a")
    move_clock(minutes=59)
    assert not fits(draw(1), "b")
    move_clock(minutes=2)
    assert fits(draw(100), "b")


@pytest.mark.both_databases
def test_small_refunds_at_once_cannot_add_up_past_the_limit(db):
    assert reserve(draw(20), "first")
    together = threading.Barrier(25)

    def refund(number):
        together.wait()
        try:
            with transaction.atomic():
                return reserve(draw(20), f"op{number}")
        finally:
            connection.close()

    with ThreadPoolExecutor(25) as pool:
        assert sum(pool.map(refund, range(25))) == 4
