"""Plain statements give on both databases what the ORM gives."""

import pytest

from approvals.models import Approval
from people import tokens
from people.models import AdminEvent, Token, User
from people.roles import COMMAND_LINE
from people.sql import Selected, Statement, aware
from runs.models import PublishedAgent, Run
from tests.support.shop import Shop

pytestmark = pytest.mark.both_databases


def columns(instance):
    return {name: (type(value), value) for name, value in vars(instance).items() if name != "_state"}


def test_a_selected_row_is_the_instance_that_the_orm_reads(engine):
    engine.run(Shop().goodwill, labels={"shop": "é"})
    tokens.add_token(COMMAND_LINE, "max")
    for model in (AdminEvent, Approval, PublishedAgent, Run, Token, User):
        selected = Selected(model, "its")
        read = selected.read(Statement(f"SELECT 1, {selected} FROM {model._meta.db_table} its").first(), 1)
        assert columns(read) == columns(model.objects.get(pk=read.pk))


def test_lists_times_and_repeated_names_are_parameters(engine):
    run = engine.run(Shop().goodwill)
    found = Statement("SELECT created_at FROM runs_run WHERE id IN :ids AND created_at >= :at AND created_at <= :at")
    assert [aware(at) for (at,) in found.rows(ids=["it's", run.id], at=run.created_at)] == [run.created_at]
    assert found.rows(ids=[], at=run.created_at) == []
