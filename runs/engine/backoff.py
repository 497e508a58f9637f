"""How long to wait before the next attempt."""

import math
import random
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from sayso import Retry

LONGEST_SECONDS = 24 * 3600


def delay(retry: Retry, tries: int, at_least: float | None = None) -> float:
    """Doubles with each try. The upper half is random, so that runs that failed together do not return together."""
    ceiling = min(retry.max_delay, retry.delay * 2.0 ** min(tries - 1, 64))
    return max(random.uniform(ceiling / 2, ceiling), min(at_least or 0, LONGEST_SECONDS))


def retry_after(error: BaseException) -> float | None:
    """What the other side asked for: `Retryable.after`, or the Retry-After header on an HTTP library's exception."""
    try:
        asked = getattr(error, "after", None) or getattr(error, "retry_after", None)
        if asked is None:
            asked = getattr(error, "response", error).headers["Retry-After"]  # type: ignore[union-attr]
        if isinstance(asked, str) and ":" in asked:
            return (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
        return None if math.isnan(float(asked)) else float(asked)
    except Exception:  # The exception is anyone's, and so is what its attributes do.
        return None
