import pytest

from approvals.absences.changing import set_away
from approvals.absences.periods import Period
from people.accounts import find_user
from tests.approvals.notifications.conftest import ask, new_receiver, receiver, send, shop, smtp  # noqa: F401


class People:
    """Each person with the rights that they hold when they are named, as a request would read them."""

    def __getattr__(self, name):
        return find_user(name).as_actor()


@pytest.fixture
def people(engine):
    engine.cast = People()
    return engine.cast


@pytest.fixture
def away(people):
    """`away("fay", "abe")` has Abe cover Fay until the end of tomorrow."""

    def go(name, stand_in, until="tomorrow", since="", by=None):
        return set_away(getattr(people, by or name), name, stand_in, Period.read(until, since))

    return go
