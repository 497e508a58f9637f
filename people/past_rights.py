"""The rights that people have held since some moment, read back from the admin chain."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q

from people import chain
from people.models import AdminEvent, Installation
from people.prepared import Prepared
from people.roles import Actor, effective

_HEAD = Prepared(lambda: Installation.objects.values_list("head_seq"))


class Moment(NamedTuple):
    """A place in the admin chain. Hosts' clocks differ, so `at` is used only where no `seq` was recorded."""

    seq: int | None
    at: datetime

    def precedes(self, event: AdminEvent) -> bool:
        return self.at < event.at if self.seq is None else self.seq < event.seq


def chain_head() -> int:
    """Return the `seq` of a `Moment` that is now."""
    return int(_HEAD.all()[0][0])


class PastRights:
    """Every change to people's roles, groups and accounts since the earliest of some moments, from one query."""

    def __init__(self, moments: Collection[Moment]) -> None:
        seqs = [each.seq for each in moments if each.seq is not None]
        times = [each.at for each in moments if each.seq is None]
        since = (Q(seq__gt=min(seqs)) if seqs else Q(seq__in=[])) | (Q(at__gt=min(times)) if times else Q(seq__in=[]))
        events = AdminEvent.objects.filter(since, type__in=("user.changed", "user.enabled", "group.changed"))
        self._changes = [(event, chain.details(event)) for event in events.order_by("-seq")]

    def held_since(self, person: Actor, moment: Moment) -> Iterator[Actor]:
        """Yield the person as they are, and then as they were before each change, going back to the moment.

        It ends early at a time when they were disabled, and so had no rights at all.
        """
        yield person
        for event, details in self._changes:
            if not moment.precedes(event):
                continue
            if event.type == "group.changed":
                was_in = {event.subject} if person.name in details["before"] else set()
                yield (person := replace(person, groups=person.groups - {event.subject} | was_in))
            elif event.subject == person.name and event.type == "user.changed":
                roles, groups = effective(details["before"]["roles"]), frozenset(details["before"]["groups"])
                yield (person := replace(person, roles=roles, groups=groups))
            elif event.subject == person.name:
                yield replace(person, roles=frozenset())
                return
