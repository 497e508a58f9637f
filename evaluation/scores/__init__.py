"""Scores: pure functions of a trace and, where there is one, of its case. `docs/evaluation.md` defines each."""
