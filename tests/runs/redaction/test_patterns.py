import random
import re

import pytest

from console.doctor import checks
from evaluation.cases.patterns import fits
from people.admin_chain import admin_change
from runs.redaction import patterns
from runs.redaction.masking import Mask
from runs.redaction.patterns import MASK, LinearRegex
from sayso import tool, workflow
from sayso.exceptions import Invalid
from sayso.schemas import Schema
from tests.support.engine import output

EMAIL = r"[\w.+-]+@[\w-]+\.[\w.-]+"
# Python's engine needs hours for this much, so a test that used it would never end.
HEX = "0123456789abcdef" * 125_000
PATTERNS = [
    EMAIL, r"\b\d{2}\b", r"\bИван\b", r"(?i)\bé\w*", r"\Ba+", r"[^\W_]{2,}", r"[\W_]a", r"a\s+\S", r"(?m)^a.+$",
    r"(?m)^\w+\b$", r"(?s)\ba.{,3}Z", r"\u00e9|\x41|\101|\N{CYRILLIC CAPITAL LETTER I}", r"(?P<é>a|aa)\b\.?", r"[]a]+",
    r"[^]a]\Z", r"a{}|\{", r"(?i)[^a]Z", r"[^^a]<", r"[\b\-<]", r"\A\D",
]  # fmt: skip
PIECES = [*"aAZ<>éÉ_1٣ \xa0\n.@-]{}^\ud800😀", "Иван", "a@b.c", "12"]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_matches_what_it_does_in_python(pattern):
    regex, chance, matched = LinearRegex(pattern), random.Random(1), 0
    for _ in range(400):
        text = "".join(chance.choices(PIECES, k=chance.randint(0, 14)))
        expected = [match.span() for match in re.finditer(pattern, text)]
        assert list(regex.spans(text)) == expected, text
        matched += bool(expected)
    assert matched


def test_a_pattern_that_ends_the_text_also_matches_before_its_last_line_break():
    assert patterns.scrub("pin 1234\n", [LinearRegex(r"\d+$")]) == f"pin {MASK}"


def test_a_long_result_is_redacted(engine, cast):
    @tool(effect="read")
    def dump() -> str:
        return f"{HEX} josé@example.com"

    @workflow
    def job(ctx):
        return ctx.call(dump)[-10:]

    patterns.add(cast.ada, EMAIL)
    assert output(engine.run(job)) == f"def {MASK}"


def test_a_case_matches_a_pattern_against_long_text():
    assert not fits({"$matches": EMAIL}, HEX)
    assert fits({"$matches": "^(?!no)"}, "yes")


def test_a_schemas_pattern_that_backtracks_gives_up_on_long_text_and_says_so():
    schema = Schema({"properties": {"slow": {"pattern": "(?=.*x)a"}, "fine": {"pattern": "^(?!x)"}}})
    assert schema.problems({"slow": HEX, "fine": HEX}) == {
        "slow": "is too long to be checked against the pattern that is needed here"
    }


def test_a_long_secret_is_hidden_in_text_that_nearly_repeats_it():
    secret = "a" * 500_000 + "b"
    mask = Mask.of([{"names": [], "values": [secret, "a" * 500_000 + "c"]}], ())
    assert mask.value("a" * 1_000_000 + secret) == "a" * 1_000_000 + MASK


def test_secrets_that_overlap_are_both_hidden():
    mask = Mask.of([{"names": [], "values": ["north-star", "star-light", "123"]}], ())
    assert mask.value("north-star-light, 123 and 1234") == f"{MASK}, {MASK} and 1234"


@pytest.mark.parametrize("pattern", [r"(?<=pin )\d+", r"\d+(?!x)", r"(\d)\1", r"(?x) a b", "a{1001}", "a++", "(?>a)"])
def test_a_new_pattern_that_re2_cannot_run_is_refused(cast, pattern):
    with pytest.raises(Invalid, match="cannot be run by RE2"):
        patterns.add(cast.ada, pattern)


def test_a_stored_pattern_that_re2_cannot_run_goes_on_hiding_and_can_be_removed(cast):
    stored = r"(?<=pin )\d+"
    with admin_change(cast.ada) as record:
        record("redaction.saved", "1 in force", patterns=[stored])
    patterns.add(cast.ada, EMAIL)
    assert patterns.scrub("pin 1234 of a@b.c", patterns.patterns()) == f"pin {MASK} of {MASK}"
    [warning] = checks.check_redaction()
    assert stored in warning.text
    patterns.remove(cast.ada, stored)
    assert patterns.slow_patterns() == []


def test_a_stored_pattern_that_runs_out_of_time_hides_the_rest_and_says_so(cast, monkeypatch, caplog):
    monkeypatch.setattr(patterns, "BACKTRACKING_SECONDS", 0.2)
    with admin_change(cast.ada) as record:
        record("redaction.saved", "1 in force", patterns=[r"(?<=pin )\d+|(a|aa)+\1(?=;)"])
    hidden = patterns.scrub(f"pin 1234, {'a' * 200} pin 5678", patterns.patterns())
    assert (hidden, "sayso doctor" in caplog.text) == (f"pin {MASK}{patterns.TIMED_OUT}", True)
