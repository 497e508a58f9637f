"""Holds: stopping an agent or a tool everywhere. Its work waits, and goes on when the hold is released."""

from functools import lru_cache

from people.chain import admin_change
from people.refusals import Invalid
from people.roles import Actor, Role
from runs import clock
from runs.models import Hold, PublishedAgent, PublishedTool
from sayso.errors import suggest


def hold(actor: Actor, name: str) -> None:
    """No further write of it is cleared. One whose intent is on record finishes."""
    name = _known(actor, name)
    with admin_change(actor) as record:
        if Hold.objects.get_or_create(name=name, defaults={"by": actor.name, "since": clock.now()})[1]:
            record("hold.placed", name)


def release(actor: Actor, name: str) -> bool:
    """Returns whether it was held."""
    name = _known(actor, name)
    with admin_change(actor) as record:
        if released := bool(Hold.objects.filter(name=name).delete()[0]):
            record("hold.released", name)
    return released


@lru_cache(maxsize=4)
def held(authority: bytes) -> frozenset[str]:
    """The held names. Holds are in the admin chain, so the answer stands for as long as its head does."""
    return frozenset(Hold.objects.values_list("name", flat=True))


def _known(actor: Actor, name: str) -> str:
    actor.require(Role.OPERATOR, "hold or release an agent or a tool")
    known = {
        *PublishedAgent.objects.values_list("name", flat=True),
        *PublishedTool.objects.values_list("name", flat=True),
    }
    if name.strip() not in known:
        raise Invalid(f"No worker has reported an agent or a tool named {name!r}. {suggest(name, known)}")
    return name.strip()
