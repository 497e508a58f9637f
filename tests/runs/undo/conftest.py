import pytest

from tests.support.bookings import Desk


@pytest.fixture
def desk():
    return Desk(secret=["card"])
