"""A short trial of `benchmarks/chaos`, with every kind of fault."""

import pytest

from benchmarks.chaos.trial import run_trial


@pytest.mark.timeout(400)
@pytest.mark.usefixtures("postgres", "redis_server")  # They skip the test where either is not installed.
def test_no_write_is_repeated_and_no_run_is_lost_among_random_faults(sized):
    runs = sized(20, full=40)
    verdict = run_trial(runs=runs, faults=9, seed=1, lease=4)

    assert {name: found for name, found in verdict.breaches.items() if found} == {}
    assert verdict.counts["writes in the ledger"] > verdict.counts["runs"] == runs
    reached = [
        "of those, under a grant",
        "of those, after a delay",
        "of those, undos",
        "delayed calls that were stopped",
    ]
    assert [name for name in reached if not verdict.counts[name]] == []
