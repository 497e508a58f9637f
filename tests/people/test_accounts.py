import pytest
from django.db.models import F

from people import accounts, admin_chain, tokens
from people.models import AdminEvent, Token, User
from people.roles import COMMAND_LINE, Role
from sayso.exceptions import Conflict, Forbidden, Invalid, NotFound, Tampered
from tests.support.engine import together

pytestmark = pytest.mark.on_postgresql


def test_names_roles_and_groups_are_read_as_people_type_them(db):
    user = accounts.add_user(COMMAND_LINE, " Ana ", roles=["Approver "], groups=["Finance", " finance"])
    actor = user.as_actor()
    assert (actor.name, actor.roles, actor.groups) == ("ana", {Role.APPROVER}, {"finance"})
    with pytest.raises(Conflict, match="exists already"):
        accounts.add_user(COMMAND_LINE, "ANA")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"name": "command line"}, "cannot name a user"),
        ({"name": "a\0b"}, "cannot name a user"),
        ({"roles": ["aprover"]}, "Did you mean 'approver'"),
        ({"groups": ["a|b"]}, "cannot name a group"),
        ({"email": "nowhere"}, "not an email address"),
        ({"password": "short"}, "too short"),
        ({"password": "Password1"}, "too common"),
    ],
)
def test_a_bad_user_changes_nothing(db, given, message):
    with pytest.raises(Invalid, match=message):
        accounts.add_user(COMMAND_LINE, **{"name": "ana", **given})
    assert (User.objects.count(), AdminEvent.objects.count()) == (0, 0)


def test_only_an_admin_changes_people(cast):
    with pytest.raises(Forbidden, match="admin role"):
        accounts.set_user(cast.opal, "opal", roles=["admin"], groups=[])
    with pytest.raises(NotFound, match="Did you mean 'opal'"):
        accounts.set_user(cast.ada, "opl", roles=[], groups=[])


def test_an_admin_has_every_role_and_no_group(cast):
    assert (cast.ada.roles, cast.ada.groups) == (set(Role), set())


def test_a_token_is_stored_hashed_and_never_outranks_its_user(cast):
    secret = tokens.add_token(cast.ada, "max", roles=["approver"], agents=["support"])
    assert secret not in str(list(Token.objects.values()))
    actor = tokens.authenticate(secret)
    assert (actor.roles, actor.reaches("support"), actor.reaches("other")) == ({Role.APPROVER}, True, False)
    accounts.set_user(cast.ada, "max", roles=["requester"], groups=[])
    assert tokens.authenticate(secret).roles == set()
    with pytest.raises(Invalid, match="does not have the admin role"):
        tokens.add_token(cast.ada, "max", roles=["admin"])


def test_revoking_or_disabling_ends_a_token(cast):
    first, second = tokens.add_token(cast.ada, "rae"), tokens.add_token(cast.ada, "rae")
    tokens.revoke_token(cast.ada, first)
    assert (tokens.authenticate(first), tokens.authenticate(second).name) == (None, "rae")
    accounts.set_active(cast.ada, "rae", active=False)
    assert tokens.authenticate(second) is None
    accounts.set_active(cast.ada, "rae", active=True)
    assert tokens.authenticate(second) is None


def test_a_token_shows_its_last_use_and_expires(cast, later):
    secret = tokens.add_token(cast.ada, "rae", days=2)
    uses = [Token.objects.get().last_used_at]
    for seconds in (0, 5, 86400):
        later(seconds=seconds)
        assert tokens.authenticate(secret).name == "rae"
        uses.append(Token.objects.get().last_used_at)
    assert uses[0] is None
    assert uses[1] == uses[2] < uses[3]
    later(days=1)
    assert tokens.authenticate(secret) is None
    for days in (0, -1, 10**12):
        with pytest.raises(Invalid, match="from 1 to 3,650 days"):
            tokens.add_token(cast.ada, "rae", days=days)


@pytest.mark.both_databases
def test_two_admins_who_demote_each_other_at_once_leave_one(cast):
    val = accounts.set_user(cast.ada, "val", roles=["admin"], groups=[]).as_actor()
    accounts.add_user(cast.ada, "robot", roles=["admin"])  # It has no way to sign in.
    ends = together(
        lambda: accounts.set_user(cast.ada, "val", roles=[], groups=[]),
        lambda: accounts.set_active(val, "ada", active=False),
    )
    assert sorted(type(end).__name__ for end in ends) == ["Conflict", "User"]
    assert sum(accounts.find_user(name).as_actor().has(Role.ADMIN) for name in ("ada", "val")) == 1


def test_every_change_is_in_the_admin_chain(cast):
    before = admin_chain.verify()
    accounts.set_user(cast.ada, "abe", roles=["viewer"], groups=["night"])
    tokens.add_token(cast.ada, "abe")
    accounts.set_active(cast.ada, "abe", active=False)
    events = list(AdminEvent.objects.filter(seq__gt=before).order_by("seq"))
    assert [event.type for event in events] == [
        "group.added",
        "user.changed",
        "token.added",
        "user.disabled",
        "token.revoked",
    ]
    assert {event.actor for event in events} == {"ada"}
    assert admin_chain.details(events[1])["before"] == {"roles": ["approver"], "groups": []}
    assert admin_chain.verify() == before + 5


@pytest.mark.parametrize(
    "tamper",
    [
        lambda: AdminEvent.objects.filter(seq=2).update(actor="someone"),
        lambda: AdminEvent.objects.filter(seq=2).delete(),
        lambda: AdminEvent.objects.latest("seq").delete(),
        lambda: admin_chain.Installation.objects.update(head_seq=F("head_seq") - 1),
    ],
)
def test_tampering_with_the_admin_chain_is_found(cast, tamper):
    tamper()
    with pytest.raises(Tampered):
        admin_chain.verify()
