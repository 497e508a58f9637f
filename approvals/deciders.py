"""Lists who may decide an approval just now, which of them are asked, and whether they are enough.

A person with the right holds a *seat*, and each seat and each human gives at most one vote. A stand-in fills the seat
of someone who is away, and so never adds to the votes that can be had.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Min

from approvals.models import Approval, ApprovalState, Kind
from approvals.terms import joined, may_stand_in, why_cannot_decide
from people.models import Absence, User, agents_teams
from people.roles import Actor, effective
from people.sql import Selected, Statement
from runs import clock
from runs.teams import RunTeams

_USER = Selected(User, "person", only=["username", "roles"])
# A row for each of a person's groups.
_ACTIVE = f"""
    SELECT {_USER}, joined.name,
        EXISTS (SELECT 1 FROM people_absence WHERE ended_at IS NULL), EXISTS (SELECT 1 FROM people_agentteam)
    FROM people_user person LEFT JOIN people_user_groups member ON member.user_id = person.id
    LEFT JOIN people_group joined ON joined.id = member.group_id WHERE person.is_active
"""
_EVERYONE = Statement(f"{_ACTIVE} ORDER BY person.username")
_MEMBERS = Statement(f"{_ACTIVE} AND joined.name IN :groups ORDER BY person.username")


def absences_now() -> list[Absence]:
    """Return the absences in force, in the order in which a stand-in takes their seats."""
    return list(Absence.objects.in_force(clock.now()).select_related("user", "stand_in").order_by("user__username"))


@dataclass(frozen=True)
class Deciders:
    """The people who may decide one approval, whether or not they have voted."""

    approval: Approval
    holders: list[str]
    """Those who may in their own right, even if they are away."""
    absences: Sequence[Absence] = ()
    """Everyone's that are in force."""

    @classmethod
    def of(cls, approval: Approval) -> "Deciders":
        """Read them, in one query if there are no teams and no absences."""
        rows = _MEMBERS.rows(groups=approval.group_list) if approval.groups else _EVERYONE.rows()
        of_agents = agents_teams() if rows and rows[0][-1] else {}
        # Any one group that admits a person is enough.
        actors = [
            Actor(user.username, effective(user.roles), frozenset(filter(None, [group])), user.pk, teams=of_agents)
            for user, group in ((_USER.read(row), row[-3]) for row in rows)
        ]
        holders = list(dict.fromkeys(actor.name for actor in actors if not why_cannot_decide(actor, approval)))
        return cls(approval, holders, absences_now() if rows and rows[0][-2] else ())

    @cached_property
    def _away(self) -> set[str]:
        """Nobody stands in for an operator, so an absence means nothing to an unknown outcome."""
        return set() if self.approval.kind == Kind.OUTCOME else {each.user.username for each in self.absences}

    @cached_property
    def stand_ins(self) -> dict[str, str]:
        """Who may fill each seat whose holder is away, by the holder's name."""
        return {
            each.user.username: each.stand_in.username
            for each in self.absences
            if each.user.username in self.holders and may_stand_in(_as_stand_in(each.stand_in), self.approval)
        }

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.holders, *self.stand_ins.values()]))

    @property
    def in_words(self) -> list[str]:
        """The holders, each with their stand-in if they are away."""
        covered = {name: f"{name} (away, covered by {stand_in})" for name, stand_in in self.stand_ins.items()}
        return [covered.get(name, f"{name} (away)" if name in self._away else name) for name in self.holders]

    @cached_property
    def spared(self) -> set[str]:
        """The absent people who are left in peace, because their stand-in is here and can give the vote instead."""
        spared, taken = set(), set(self.holders)
        for name, stand_in in self.stand_ins.items():
            if stand_in not in self._away and (self.approval.quorum == 1 or stand_in not in taken):
                spared.add(name)
                taken.add(stand_in)
        return spared

    @property
    def asked(self) -> set[str]:
        """Those whom notices ask for a decision."""
        return set(self.names) - self.spared

    @cached_property
    def votes_to_be_had(self) -> int:
        """How many votes it can get if nobody who is away decides, counting those that it has."""
        if self._away.isdisjoint(self.holders):
            return len(self.holders)
        votes = list(self.approval.decisions.values_list("user__username", "absence__user__username"))
        voters, filled = {voter for voter, _ in votes}, {absent or voter for voter, absent in votes}
        free = [name for name in self.holders if name not in filled]
        humans = {self.stand_ins.get(name, name) if name in self._away else name for name in free}
        return len(filled) + len(humans - self._away - voters)

    @property
    def are_too_few(self) -> bool:
        return self.votes_to_be_had < self.approval.quorum

    def note_as_recipients(self) -> None:
        """Add the holders to the approval's `put_to`, so that they can still see it later. The caller saves it."""
        if self.approval.groups:
            self.approval.put_to = with_names(self.approval.put_to, *self.holders)

    def note_as_told(self) -> None:
        """Add those who are asked to the approval's `told`. The caller notifies them, and saves it."""
        self.approval.told = with_names(self.approval.told or "", *self.asked)


def note_recipients(approval: Approval) -> None:
    """Do as `Deciders.note_as_recipients` does, without a query if the approval names no group."""
    if approval.groups:
        Deciders.of(approval).note_as_recipients()


def with_names(column: str, *names: str) -> str:
    """Return a column of the form `|a|b|` with these names added."""
    return joined(sorted({*column.split("|"), *names} - {""}))


class AlikePending:
    """The pending approvals, in sets that have the same deciders and the same values in `columns`.

    A sweep then works out the deciders once for each set, and reads the ids only of the sets that need something done.
    """

    def __init__(self, *columns: str) -> None:
        self._pending = Approval.objects.filter(state=ApprovalState.PENDING)
        self._terms = ["kind", "groups", "barred", "quorum", *columns]
        self._teams, self._stand_ins = RunTeams(), list(map(_as_stand_in, {each.stand_in for each in absences_now()}))
        # Runs that agree in these are of one team, and have the same requesters.
        lineage = ("agent", "requester", "scheduled", "parent", "forked_from", "undoes", "continues")
        self._columns = self._terms + [f"run__{each}" for each in lineage if self._teams.exist or self._stand_ins]
        self._sets: dict[Approval, list[tuple[Any, ...]]] = {}

    def samples(self) -> list[Approval]:
        """Return one approval of each set."""
        rows = list(self._pending.values_list(*self._columns).annotate(first=Min("id")))
        firsts = Approval.objects.select_related("run").defer("words").in_bulk([row[-1] for row in rows])
        by_key: dict[tuple[Any, ...], Approval] = {}
        for row in rows:
            first = firsts[row[-1]]
            covering = [may_stand_in(each, first) for each in self._stand_ins]
            sample = by_key.setdefault((*row[: len(self._terms)], self._teams.of(first.run), *covering), first)
            self._sets.setdefault(sample, []).append(row[:-1])
        return list(self._sets)

    def ids_like(self, sample: Approval) -> list[str]:
        return sorted({each for values in self._sets[sample] for each in self._ids[values]})

    @cached_property
    def _ids(self) -> dict[tuple[Any, ...], list[str]]:
        ids = defaultdict(list)
        for row in self._pending.values_list("id", *self._columns):
            ids[row[1:]].append(row[0])
        return ids


def _as_stand_in(user: User) -> Actor:
    """Return as much of a person as `may_stand_in` asks about."""
    return Actor(user.username, effective(user.roles if user.is_active else []), user_id=user.pk)
