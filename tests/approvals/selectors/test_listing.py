import unicodedata

import pytest

from approvals.models import Approval
from approvals.selectors import listing
from approvals.sweeper import do_chores
from console.operations import erasure
from people.keys import keyring
from sayso import tool, workflow


@tool(secret=["pin"])
def refund(note: str, pin: str = "") -> None:
    pass


@workflow
def refunding(ctx, input):
    ctx.call(refund, **input)


def is_found(query):
    return Approval.objects.filter(listing.matching(query)).exists()


def as_the_first_release_stored(*words):
    digests = [keyring().keyed_hash("word", word)[:8] for word in words]
    Approval.objects.update(words=f" {' '.join(digests)} ", words_version=0)


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("x", "refunds"),
        ("x", "Refunded"),
        ("Two batteries", "battery"),
        ("Chloe Martin", "chloé"),
        ("Chloé Martin", "chloe"),
        ("Chloé", unicodedata.normalize("NFD", "CHLOÉ")),
        (unicodedata.normalize("NFD", "Zoë Müller"), "müller zoë"),
        ("Søren in Łódź", "soren lodz"),
        ("Straße", "strasse"),
        ("order 1004", "\uff11\uff10\uff10\uff14"),
    ],
)
def test_a_word_is_found_whatever_its_ending_accents_or_case(engine, stored, query):
    engine.run(refunding, {"note": stored})
    assert is_found(query)
    assert not is_found(f"{query} missing")


def test_an_id_is_not_taken_for_a_plural(engine):
    engine.run(refunding, {"note": "a17s"})
    assert (is_found("a17s"), is_found("a17")) == (True, False)


@pytest.mark.both_databases
def test_an_approval_of_the_first_release_is_found_before_and_after_it_is_indexed_anew(engine):
    engine.run(refunding, {"note": "Chloé's invoices 4711", "pin": "4711"})
    engine.decide("abe", "edit", args={"note": "Zoë"})
    as_the_first_release_stored("refund", "chloé", "invoices", "zoë")
    assert all(map(is_found, ["refunds", "chloé", "invoices"]))
    do_chores()
    assert all(map(is_found, ["refunds", "chloé", "chloe", "invoice", "zoe", "rae refunding"]))
    assert not is_found("4711")


def test_an_erased_approval_gains_no_words(engine):
    run = engine.run(refunding, {"note": "Chloé"})
    engine.decide("abe", "reject")
    engine.work()
    erasure.erase(engine.cast.ada, run.id)
    Approval.objects.update(words_version=0)
    do_chores()
    assert list(Approval.objects.values_list("words", "words_version")) == [("", 1)]
