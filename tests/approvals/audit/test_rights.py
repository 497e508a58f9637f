from django.utils import timezone

from approvals.audit.rights import rights_at
from people import accounts
from people.models import User
from people.tokens import add_token


def test_it_says_what_each_person_held_at_each_time(cast):
    def held(moment):
        found = [each for each in rights_at(cast.ada, moment).people if each.name == "ines"]
        return [(each.roles, each.groups, each.is_active, len(each.tokens)) for each in found]

    times = [timezone.now()]
    for change in (
        lambda: accounts.add_user(cast.ada, "ines", roles=["approver"], groups=["legal"]),
        lambda: accounts.set_member(cast.ada, "finance", "ines", belongs=True),
        lambda: accounts.set_user(cast.ada, "ines", roles=["auditor"], groups=[]),
        lambda: add_token(cast.ada, "ines"),
        lambda: accounts.set_active(cast.ada, "ines", active=False),
    ):
        change()
        times.append(timezone.now())
    assert [held(moment) for moment in times] == [
        [],
        [(["approver"], ["legal"], True, 0)],
        [(["approver"], ["finance", "legal"], True, 0)],
        [(["auditor"], [], True, 0)],
        [(["auditor"], [], True, 1)],
        [(["auditor"], [], False, 0)],
    ]


def test_a_token_is_listed_only_until_it_expires(cast, move_clock):
    add_token(cast.ada, "abe", days=1)
    assert [each.name for each in rights_at(cast.ada, None).people if each.tokens] == ["abe"]
    move_clock(days=2)
    assert [each.name for each in rights_at(cast.ada, None).people if each.tokens] == []


def test_a_role_that_was_given_off_the_record_is_marked(cast):
    User.objects.filter(username="abe").update(roles=["admin"])
    assert [each.name for each in rights_at(cast.ada, None).people if each.differs] == ["abe"]
