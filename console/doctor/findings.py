"""What a check of `sayso doctor` reports."""

import ipaddress
from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"
    FAILED = "FAILED"


@dataclass(frozen=True)
class Finding:
    severity: Severity
    text: str
    fix: str = ""

    @classmethod
    def refused(cls, message: str) -> "Finding":
        """Split an error's message into what is wrong, which is its first sentence, and what to do."""
        text, stop, fix = message.partition(". ")
        return cls(Severity.FAILED, text + stop.strip(), fix)


def cause_of(error: BaseException) -> str:
    return " ".join(str(error).strip().partition("\n")[0].split()).rstrip(".") or type(error).__name__


def is_local(host: str | None) -> bool:
    try:
        return not host or host == "localhost" or host.startswith("/") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
