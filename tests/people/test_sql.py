"""Plain statements give on both databases what the ORM gives."""

import pytest

from people.sql import Selected, Statement, aware
from runs.models import Run
from tests.support.shop import Shop

pytestmark = pytest.mark.both_databases


def columns(run):
    return {name: (type(value), value) for name, value in vars(run).items() if name != "_state"}


def test_a_selected_row_is_the_instance_that_the_orm_reads(engine):
    run, selected = engine.run(Shop().goodwill, labels={"shop": "é"}), Selected(Run, "run")
    row = Statement(f"SELECT 1, {selected} FROM runs_run run WHERE id = :id").first(id=run.id)
    assert columns(selected.read(row, 1)) == columns(Run.objects.get(id=run.id))


def test_lists_times_and_repeated_names_are_parameters(engine):
    run = engine.run(Shop().goodwill)
    found = Statement("SELECT created_at FROM runs_run WHERE id IN :ids AND created_at >= :at AND created_at <= :at")
    assert [aware(at) for (at,) in found.rows(ids=["it's", run.id], at=run.created_at)] == [run.created_at]
    assert found.rows(ids=[], at=run.created_at) == []
