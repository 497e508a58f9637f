"""Runs a Hypothesis state machine the same way every time."""

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test


def explore(machine, *, examples, steps):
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
