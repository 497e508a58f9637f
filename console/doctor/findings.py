"""What a check can find."""

import ipaddress
from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"
    FAILED = "FAILED"


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    text: str
    fix: str = ""

    @classmethod
    def refused(cls, message: str) -> "Finding":
        """A refusal says what is wrong, and then what to do."""
        text, stop, fix = message.partition(". ")
        return cls(Verdict.FAILED, text + stop.strip(), fix)


def cause_of(error: BaseException) -> str:
    return " ".join(str(error).strip().partition("\n")[0].split()).rstrip(".") or type(error).__name__


def is_local(host: str | None) -> bool:
    try:
        return not host or host == "localhost" or host.startswith("/") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
