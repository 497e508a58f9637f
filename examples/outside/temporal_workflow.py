"""A Temporal activity behind Sayso. Needs temporalio, and `temporal server start-dev`.

While a person decides, the activity fails as `Pending` and Temporal retries it, so no worker is held for long.
"""

import asyncio
import logging
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from sayso_client import Client
from temporalio import activity, workflow
from temporalio.client import Client as Temporal
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # Or each wait would log a traceback.
client = Client(agent="temporal-refunds")


@client.guard(wait=5)
def refund(order_id: str, amount: float) -> str:
    """Refund part or all of an order."""
    return f"Refunded ${amount:.2f}"


@activity.defn
def refund_activity(order_id: str, amount: float) -> str:
    info = activity.info()
    print("Attempt", info.attempt, "is asking. Decide in Sayso's queue.", flush=True)
    with client.thread(info.workflow_id, step=f"{info.workflow_run_id}/{info.activity_id}"):
        return refund(order_id, amount)


@workflow.defn
class Goodwill:
    @workflow.run
    async def run(self, order_id: str) -> str:
        retry = RetryPolicy(
            maximum_interval=timedelta(seconds=30),
            non_retryable_error_types=["Rejected", "Failed", "Refused", "Invalid", "ToolError"],
        )
        try:
            return await workflow.execute_activity(
                refund_activity, args=[order_id, 30], start_to_close_timeout=timedelta(minutes=2), retry_policy=retry
            )
        except ActivityError as error:
            return f"Not refunded: {error.cause}"


async def main() -> None:
    temporal = await Temporal.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    async with Worker(
        temporal,
        task_queue="refunds",
        workflows=[Goodwill],
        activities=[refund_activity],
        activity_executor=ThreadPoolExecutor(100),
        workflow_runner=UnsandboxedWorkflowRunner(),  # Only because the workflow shares its file with the client.
    ):
        print(await temporal.execute_workflow(Goodwill.run, "1001", id=uuid.uuid4().hex, task_queue="refunds"))


asyncio.run(main())
