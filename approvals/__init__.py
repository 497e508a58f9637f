"""Policies, the queue of things that wait for a person, and decisions."""

# This line tells sayso.name_clashes that the package is Sayso's.
