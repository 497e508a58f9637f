"""Runs a Hypothesis state machine the same way every time."""

from django.db import connection
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test


def explore(machine, *, examples, steps):
    """On PostgreSQL it tries fewer sequences, but other ones, rather than all the same again."""
    if connection.vendor == "postgresql":
        machine, examples = seed(1)(machine), examples // 2
    seeded = settings(
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # Shrinking a failure would take many minutes.
        max_examples=examples,
        stateful_step_count=steps,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=seeded)
