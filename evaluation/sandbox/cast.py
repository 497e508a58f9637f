"""The people of a sandbox: one requester, and as many approvers as its policies turn out to need."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from django.db import transaction

from approvals.answering.deciding import Answer, decide, refusal_for
from approvals.asking.judging import person
from approvals.models import Approval
from approvals.policies import store
from approvals.policies.rules import Rule
from people import accounts
from people.chain import admin_change, authority
from people.models import User
from people.roles import COMMAND_LINE, Actor, Role

REQUESTER = "requester"
APPROVER = "approver"
_ROLES = (Role.APPROVER, Role.OPERATOR)


def assemble() -> Actor:
    """Adds the first two people, and returns the requester."""
    accounts.add_user(COMMAND_LINE, APPROVER, roles=_ROLES)
    return accounts.add_user(COMMAND_LINE, REQUESTER, roles=[Role.REQUESTER]).as_actor()


@transaction.atomic
def adopt(rules: Sequence[Rule]) -> None:
    """Puts policies in force, with whichever groups they name."""
    groups = {name for rule in rules for name in (*rule.approvers, *(g for step in rule.escalate for g in step.to))}
    with admin_change(COMMAND_LINE) as record:
        accounts.make_groups(record, sorted(groups))
    store.save(COMMAND_LINE, rules)


def answer(approval: Approval, given: Answer) -> None:
    """Has a pending approval answered by people who may, as many of them as it takes."""
    while approval.pending:
        approval = decide(_decider(approval), approval.id, replace(given, warnings=[]))


def _decider(approval: Approval) -> Actor:
    names = (APPROVER if number == 1 else f"{APPROVER}-{number}" for number in count(1))
    actors = (_person(name, approval.group_list) for name in names)
    return next(actor for actor in actors if not refusal_for(actor, approval))


def _person(name: str, groups: list[str]) -> Actor:
    known = person(authority(), name)
    if known.user_id or User.objects.filter(username=name).exists():
        return known
    return accounts.add_user(COMMAND_LINE, name, roles=_ROLES, groups=groups).as_actor()
