"""Scores: pure functions of a trace and, where there is one, of its case. See `docs/reference/scores.md`."""
