"""Runs: their journal, the engine that executes them, and their pages and API."""

# This line tells sayso.name_clashes that the package is Sayso's.
