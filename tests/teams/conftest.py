"""Two teams, `billing` and `people`, and a group, `legal`, that is no team."""

import pytest

from people.accounts import add_user, find_user
from people.roles import COMMAND_LINE

EVERY_ROLE = ["requester", "viewer", "approver", "operator"]
STAFF = {
    "bill": (EVERY_ROLE, ["billing"]),
    "beth": (EVERY_ROLE, ["billing"]),
    "pia": (EVERY_ROLE, ["people"]),
    "lex": (["approver"], ["legal"]),
    "audra": (["auditor", *EVERY_ROLE], []),
}


class Staff:
    """Anyone by name, with the rights that they hold at that moment. They are added when they are first named."""

    def __getattr__(self, name):
        if name in STAFF and name not in vars(self).setdefault("added", set()):
            self.added.add(name)
            add_user(COMMAND_LINE, name, roles=STAFF[name][0], groups=STAFF[name][1])
        return find_user(name).as_actor()


@pytest.fixture
def staff(engine):
    engine.cast = Staff()
    return engine.cast
