"""The same examples on every run, and few of them. `FUZZ_FACTOR=50` asks for fifty times as many."""

import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

FACTOR = int(os.environ.get("FUZZ_FACTOR", "1"))
_AWKWARD = [
    *"\0\ufeff\u202e\r\n\t '\"\\%_*?[]{}()<>:;,.=&#@/+-|$!²٣ßİ😀", "\r\n", "%00", "..", "{0}", "%s", "0", "1", "-1",
    "1e999", "nan", "inf", "9" * 20, "9" * 4400, "null", "true", "0001-01-01", "9999-12-31", "2026-02-30", "T25:00",
    "+99:99", "Z", "a" * 300, "[" * 1200, "h", "d",
]  # fmt: skip


def seeded(examples):
    return settings(
        max_examples=examples * FACTOR,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def typed(*words):
    """Text made of a parser's own words, and of what parsers and databases stumble on."""
    pieces = [st.sampled_from(_AWKWARD), st.text(max_size=3), *[st.sampled_from(words) for _ in range(3) if words]]
    return st.lists(st.one_of(pieces), max_size=6).map("".join)


def damaged(good):
    """A good text with a piece cut out, or something put in."""
    cuts = st.tuples(st.integers(0, len(good)), st.integers(0, 12), typed())
    return cuts.map(lambda cut: good[: cut[0]] + cut[2] + good[cut[0] + cut[1] :])
