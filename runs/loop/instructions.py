"""Instructions that are a function of the run's context. It is called once for a run, and what it gave is journalled.

The same text at every step keeps the provider's cache, even if the function reads the clock. A new version of the
agent is asked again, so that a waiting run picks up a mended prompt as it does with plain text.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from runs.engine import attempts, threads
from runs.engine.error_texts import describe
from runs.engine.lease import Lease
from runs.journal import Record

SECONDS = 60


class NoInstructions(Exception):
    """The function gave no text."""


def for_next_call(lease: Lease, function: Callable[[dict[str, Any]], Any]) -> tuple[str, dict[str, str]]:
    """Return the run's instructions, and what to add to the call's event if the journal does not have them yet."""
    version = lease.worker.catalog.versions[lease.agent.name]
    calls = (record for step in lease.history.steps for record in (*step.failures, step.ending) if record)
    if (text := _first_of(version, calls)) is not None:
        return text, {}
    text = _call(lease, function)
    return text, {"instructions": text, "instructions_version": version}


def _first_of(version: str, records: Iterable[Record]) -> str | None:
    found = (record.data["instructions"] for record in records if record.data.get("instructions_version") == version)
    return next(found, None)


def _call(lease: Lease, function: Callable[[dict[str, Any]], Any]) -> str:
    context = copy.deepcopy(lease.history.context)
    job = threads.Job(f"instructions of {lease.agent.name}", lambda: function(context))
    if not attempts.wait(job, SECONDS, lambda: lease.interrupted):
        job.abandon(cancel=True)
        raise NoInstructions(f"The agent's instructions function gave no answer in {SECONDS} seconds.")
    if job.error:
        raise NoInstructions(f"The agent's instructions function raised {describe(job.error)}.")
    if not isinstance(job.result, str):
        raise NoInstructions(f"The agent's instructions function must return text, not {type(job.result).__name__}.")
    return job.result
