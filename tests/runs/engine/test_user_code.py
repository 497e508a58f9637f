"""Wherever users' code runs in a call, Django does not hand it Sayso's database."""

from typing import Annotated

import pytest
from django.contrib.auth import get_user_model
from django.db import connection, transaction
from pydantic import AfterValidator

from sayso import Retry, tool, workflow
from tests.support.engine import ALLOW_ALL, history
from tests.support.shop import Shop

pytestmark = pytest.mark.both_databases
ONCE = {"effect": "read", "retry": Retry(attempts=1)}


def users(*anything):
    return str(get_user_model().objects.count())


@tool(**ONCE)
def querying(ref: str) -> str:
    return users()


@tool(**ONCE)
def with_sql(ref: str) -> None:
    connection.cursor().execute("DELETE FROM runs_worker")


@tool(**ONCE)
async def awaiting(ref: str) -> int:
    return await get_user_model().objects.acount()


@tool(**ONCE)
def validated(ref: Annotated[str, AfterValidator(lambda ref: users() and ref)]) -> None: ...


@tool(key=users)
def keyed(ref: str) -> None: ...


@pytest.mark.parametrize("used", [querying, with_sql, awaiting, validated, keyed], ids=lambda each: each.name)
def test_a_tool_is_refused_the_database(engine, used):
    run = engine.run(workflow(name="trying")(lambda ctx: ctx.call(used, ref="A1")), policies=ALLOW_ALL)
    assert "Tool.http" in history(run).step(1).outcome["error"]


def test_a_workflow_is_refused_the_database_before_and_after_a_step(engine):
    shop = Shop()
    for function in (lambda ctx: users(), lambda ctx: users(ctx.call(shop.get_order, order_id="A1"))):
        run = engine.run(workflow(name="trying")(function))
        assert "Tool.http" in history(run).stop.data["error"]


def test_a_workflows_transaction_cannot_take_in_the_journal(engine):
    shop = Shop()

    @workflow
    def atomic(ctx):
        with transaction.atomic():
            ctx.call(shop.refund, order_id="A1", amount=5)

    run = engine.run(atomic, policies=ALLOW_ALL)
    assert ("Tool.http" in history(run).stop.data["error"], shop.amounts) == (True, [])
