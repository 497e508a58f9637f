"""Tells people of the approvals that were already waiting when they became able to decide them.

`Approval.told` names everyone who has been asked. Whoever is asked by today's rights and is not named there is new, by
whichever route they came. Their name and their notice commit together, so each is told once, whatever dies.
"""

from collections import defaultdict
from functools import cache

from approvals.deciders import AlikePending, Deciders, with_names
from approvals.models import Approval, ApprovalState
from approvals.notifications import outbox
from approvals.terms import decidable_by
from people.accounts import find_user
from people.admin_chain import SCHEDULE, admin_change

_AT_ONCE = 500


def tell_new_deciders() -> bool:
    """Write one notice for each person who has become able to decide. Return False if a busy approval must wait."""
    if not _behind(AlikePending("told")):
        return True
    is_complete, news = True, defaultdict[str, set[str]](set)
    pending = Approval.objects.filter(state=ApprovalState.PENDING)

    @cache
    def waiting_for(name: str) -> set[str]:
        return set(pending.filter(decidable_by(find_user(name).as_actor())).values_list("id", flat=True))

    with admin_change(SCHEDULE):  # It records nothing. It keeps rights still, and other sweepers out.
        for sample, asked in _behind(alike := AlikePending("told")):
            ids, told = alike.ids_like(sample), sample.told
            for some in (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE)):
                # A decision may hold one of these rows and want another, so this waits for none.
                rows = pending.filter(id__in=some, told=told).select_for_update(skip_locked=True, no_key=True)
                free = set(rows.values_list("id", flat=True))
                is_complete &= len(free) == len(some)
                Approval.objects.filter(id__in=free).update(told=with_names(told or "", *asked))
                # Release 0.1.0 keeps no note of whom it told. Taking that for nobody would flood people at the upgrade.
                for name in () if told is None else asked - set(told.split("|")):
                    news[name] |= free & waiting_for(name)
        for name, waiting in news.items():
            if waiting:
                outbox.tell_of_waiting(name, sorted(waiting))
    return is_complete


def _behind(alike: AlikePending) -> list[tuple[Approval, set[str]]]:
    """Return a sample of each set that someone has yet to be told of, with everyone who is asked now."""
    found = [(each, Deciders.of(each).asked) for each in alike.samples()]
    return [(each, asked) for each, asked in found if each.told is None or not asked <= set(each.told.split("|"))]
