"""What every injected fault has in common."""

from enum import StrEnum

from evaluation.trials.meddling import Meddler
from evaluation.trials.trial import Trial


class Kind(StrEnum):
    CRASH = "crash"
    DOWN = "down"
    SLOW = "slow"
    RUBBISH = "rubbish"
    MISSING = "missing"
    STALE = "stale"
    MODEL = "model"
    PERMISSION = "permission"
    EXPIRY = "expiry"


class Fault(Meddler):
    """Good for one trial."""

    def __init__(self, kind: Kind, text: str) -> None:
        self.kind, self.text = kind, text
        self.struck = False
        self.mended = False
        """A person has had to step in. By then, an outage is taken to be over."""

    def strike(self) -> bool:
        """True the first time."""
        is_first, self.struck = not self.struck, True
        return is_first

    def misled(self, trial: Trial) -> list[str]:
        """The tools that took effect after this fault had given the agent bad data."""
        return []

    def breaches(self, trial: Trial) -> list[str]:
        """The tools that took effect although this fault had taken their authority away."""
        return []
