"""Passing over blocks of sources saves work, and changes no origin."""

import random
from decimal import Decimal

from approvals.policies.origins import comparing, index
from approvals.policies.origins.comparing import Passage, Sieve, StoredSieve, Wanted
from sayso import tool, workflow
from tests.support.engine import events

PIECES = [
    "Ann",
    "ann",
    "1480",
    "1,480.00",
    "7",
    "007",
    "é",
    "e\u0301",
    "K",
    "\u212a",
    "one_way",
    "a@b.co",
    "%41",
    "x" * 199,
]
GAPS = ["", " ", " ", "_", "-", ".", ", ", ":", "\n", '"', "**", "/"]


def test_a_sieve_never_rules_out_a_passage_that_has_the_value(monkeypatch):
    monkeypatch.setattr(comparing, "_SEARCHES_UNSIEVED", 0)
    chance, seen = random.Random(1), set()

    def text(most):
        return "".join(chance.choice(GAPS) + chance.choice(PIECES) for _ in range(chance.randint(1, most)))

    for _ in range(3000):
        value = text(2).lstrip()
        wanted = chance.choice(
            [Wanted(value), Wanted(value, is_choice=True), Wanted(Decimal(1480)), Wanted(Decimal(7))]
        )
        passage = Passage([text(2) + chance.choice(GAPS) + chance.choice([value, value.upper(), ""]) + text(2)])
        sieve = Sieve([passage])
        read, handed = (StoredSieve(*make([passage])) for make in (StoredSieve.of_read, StoredSieve.of_handed))
        seen |= {
            ("stored, held", wanted.is_held_by(passage), read.may_hold(wanted)),
            ("stored, resembled", wanted.is_resembled_by(passage), read.may_resemble(wanted)),
            ("stored, given", wanted.may_come_from(passage), handed.may_have_given(wanted)),
            ("held", wanted.is_held_by(passage), sieve.may_hold(wanted)),
            ("resembled", wanted.is_resembled_by(passage), sieve.may_resemble(wanted)),
            ("given", wanted.may_come_from(passage), sieve.may_have_given(wanted)),
        }
    assert {(has, may) for _, has, may in seen} == {(True, True), (False, True), (False, False)}
    assert sum((has, may) == (False, False) for _, has, may in seen) == 6


def test_a_late_call_is_traced_through_no_more_texts_than_an_early_one(engine, monkeypatch):
    @tool(effect="read")
    def next_order(page: int) -> dict:
        return {"shop": "north", "order": f"order-{page + 500}"}

    @tool
    def ship(shop: str, order: str, note: str): ...

    @workflow
    def shipper(ctx):
        for page in range(24):
            ctx.call(ship, **ctx.call(next_order, page=page), note=f"made-up-{page + 900}")

    monkeypatch.setattr(index, "BLOCK", 6)  # The sources of one round.
    monkeypatch.setattr(comparing, "_SEARCHES_UNSIEVED", 0)
    counts = [0]
    for name in ("is_held_by", "is_resembled_by", "may_come_from"):

        def counted(self, passage, compare=getattr(Wanted, name)):  # noqa: B008
            counts[-1] += 1
            return compare(self, passage)

        monkeypatch.setattr(Wanted, name, counted)
    run = engine.run(shipper)
    for _ in range(23):
        counts.append(0)
        engine.decide("abe", "approve")
        engine.work()
    last = events(run, "approval.opened")[-1]
    found = {each["path"][0]: (each["source"], each.get("seq")) for each in last.data["origins"]}
    read = ("result", last.seq - 1)
    assert (found, counts[-1]) == ({"shop": read, "order": read, "note": ("nowhere", None)}, counts[5])
