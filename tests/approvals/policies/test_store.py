from pathlib import Path

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.policies import store
from approvals.policies.files import parse
from approvals.policies.rules import Rule, Then
from people import admin_chain
from sayso.exceptions import Conflict, Forbidden, Invalid, NotFound

RULES = parse(Path(__file__).with_name("example.yaml").read_bytes())


@pytest.mark.both_databases
def test_every_save_is_a_version_in_the_admin_chain(db, cast):
    assert store.current() == store.get_version(0) == store.PolicySet(0, ())
    store.save(cast.ada, RULES, note="First")
    store.save(cast.ada, RULES[:1], based_on=1)
    assert (store.get_version(1).rules, store.current()) == (RULES, store.PolicySet(2, RULES[:1]))
    assert [(v.number, v.author, v.note) for v in store.versions(2, 10)] == [(2, "ada", ""), (1, "ada", "First")]
    assert admin_chain.verify()
    with pytest.raises(NotFound):
        store.get_version(3)


@pytest.mark.both_databases
def test_reading_the_rules_again_costs_one_query(cast):
    store.save(cast.ada, RULES)
    first = store.current()
    with CaptureQueriesContext(connection) as queries:
        assert store.current() is first
    assert len(queries) == 1


def test_a_refused_save_changes_nothing(cast):
    store.save(cast.ada, RULES)
    with pytest.raises(Conflict, match="ada saved version 1"):
        store.save(cast.ada, [], based_on=0)
    with pytest.raises(Forbidden):
        store.save(cast.opal, [])
    with pytest.raises(Invalid, match="no group 'legal'"):
        store.save(cast.ada, [Rule(name="a", then=Then.ASK, approvers=("legal",))])
    with pytest.raises(Invalid, match="no effect"):
        store.save(cast.ada, [Rule(name="a", then=Then.ALLOW, quorum=2)])
    assert store.current() == store.PolicySet(1, RULES)
