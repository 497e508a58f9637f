"""Days as people type them."""

from datetime import UTC, datetime

import pytest

from approvals.absences.periods import Period
from runs import clock
from sayso.exceptions import Invalid


@pytest.fixture(autouse=True)
def _wednesday(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: datetime(2031, 3, 12, 20, tzinfo=UTC))


def test_a_day_is_read_however_it_is_written_and_counts_in_full():
    typed = "2031-03-14| 2031/3/14 |14 March|14th of March 2031|Mar 14, 2031|Fri 14 Mar|friday|14.3.|14/03/31|3/14/2031"
    assert {Period.read(each).until for each in typed.split("|")} == {datetime(2031, 3, 15, tzinfo=UTC)}


def test_a_day_without_a_year_is_the_next_one():
    assert Period.read("5 Jan").until == datetime(2032, 1, 6, tzinfo=UTC)


def test_days_begin_and_end_in_their_time_zone_across_a_change_of_the_clocks():
    period = Period.read("30 March", "29 March", "europe/london")
    assert (period.since, period.until) == (datetime(2031, 3, 29, tzinfo=UTC), datetime(2031, 3, 30, 23, tzinfo=UTC))
    assert Period.read("today", time_zone="Asia/Tokyo").until == datetime(2031, 3, 13, 15, tzinfo=UTC)


def test_an_exact_time_is_kept_and_a_past_start_means_at_once():
    assert Period.read("2031-03-14T09:00+01:00", "1 March") == Period(None, datetime(2031, 3, 14, 8, tzinfo=UTC), "UTC")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (["4/5/2031"], "5 April 2031 or 4 May 2031"),
        (["11 March"], "already over"),
        (["2033-01-01"], "within a year"),
        (["9999-12-31"], "is not a day"),
        (["31 April"], "is not a day"),
        ([""], "is not a day"),
        (["soon" * 10_000], "is not a day"),
        (["14 March", "15 March"], "comes after the last"),
        (["friday", "", "../etc"], "no time zone"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_for_certain_is_refused_with_its_cause(typed, cause):
    with pytest.raises(Invalid, match=cause):
        Period.read(*typed)
