"""The checks in their order, each made only if what it rests on is sound."""

from collections.abc import Callable, Iterator

from django.db import DatabaseError

from console.doctor import services, storage
from console.doctor.findings import Finding, Verdict
from console.doctor.mistakes import set_aside
from people.refusals import Refusal

_CHECKS: dict[str, tuple[Callable[[], Iterator[Finding]], tuple[str, ...]]] = {
    "database": (storage.database, ("SAYSO_DATABASE_URL", "SAYSO_DATA")),
    "keys": (storage.keys, ("database", "SAYSO_ENCRYPTION_KEYS", "SAYSO_SECRET_KEY")),
    "redaction": (storage.patterns, ("keys",)),
    "clock": (storage.clocks, ("database",)),
    "workers": (storage.workers, ("database",)),
    "broker": (services.broker, ("SAYSO_REDIS_URL",)),
    "mail": (services.mail, ("SAYSO_SMTP_URL",)),
    "address": (services.address, ("SAYSO_PUBLIC_URL", "SAYSO_DATA")),
}


def examine() -> Iterator[tuple[str, Finding]]:
    for mistake in dict.fromkeys(set_aside.values()):
        yield "settings", Finding.refused(mistake)
    if not set_aside:
        yield "settings", Finding(Verdict.OK, "They are well formed.")
    unsound = set(set_aside)
    for subject, (check, needs) in _CHECKS.items():
        lacking = [need for need in needs if need in unsound]
        for finding in [Finding(Verdict.SKIPPED, f"See {_place(lacking[0])}.")] if lacking else _outcome(check):
            if finding.verdict in (Verdict.FAILED, Verdict.SKIPPED):
                unsound.add(subject)
            yield subject, finding


def _place(need: str) -> str:
    return f"the {need} above" if need in _CHECKS else f"{need} above"


def _outcome(check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except Refusal as refusal:
        yield Finding.refused(str(refusal))
    except DatabaseError as error:
        yield storage.unusable(error)
