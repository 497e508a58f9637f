"""Temporal's workflow, in a module of its own because its sandbox imports that afresh."""

from datetime import timedelta

from temporalio import workflow


@workflow.defn
class Charge:
    @workflow.run
    async def run(self, ledger: str, order: int) -> str:
        """With the default retry policy. The timeout, which has no default, is how the server notices a kill."""
        timeout = timedelta(seconds=2)
        return await workflow.execute_activity("pay", args=[ledger, order], start_to_close_timeout=timeout)


@workflow.defn
class Mortal:
    @workflow.run
    async def run(self, flag: str) -> None:
        """It puts up with a silent worker for as long as Sayso's lease does. A shorter timeout would notice sooner."""
        timeouts = {"heartbeat_timeout": timedelta(seconds=10), "start_to_close_timeout": timedelta(seconds=60)}
        await workflow.execute_activity("die_once", flag, **timeouts)
