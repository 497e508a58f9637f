"""What some process does to the stored data every ten minutes."""

from django.core.cache import cache

from console.data import cleaning, erasing, retention
from people.chain import SCHEDULE

UPKEEP_SECONDS = 60
_TURN_SECONDS = 600


def keep_up() -> None:
    """Every process asks, and the first to do so takes the turn. Two at once would only waste some effort."""
    if cache.add("upkeep", True, _TURN_SECONDS):
        if sum(retention.erase_expired(SCHEDULE)):
            erasing.empty_write_ahead_log()
        cleaning.clean()
