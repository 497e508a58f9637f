"""Tells people of the approvals that were already waiting when they became able to decide them.

`Approval.told` names everyone who has been asked. Whoever is asked by today's rights and is not named there is new, by
whichever route they came. Their name and their notice commit together, so each is told once, whatever dies.
"""

from collections import defaultdict
from itertools import islice

from django.db.models import QuerySet

from approvals.deciders import Deciders, alike_pending, with_names
from approvals.models import Approval
from approvals.notifications import outbox
from approvals.terms import decidable_by
from people.admin_chain import SCHEDULE, admin_change
from people.models import User

_AT_ONCE = 500


def tell_new_deciders() -> bool:
    """Write one notice for each person who has become able to decide. Return False if a busy approval must wait."""
    if not _behind():
        return True
    is_complete, news = True, defaultdict[str, list[str]](list)
    with admin_change(SCHEDULE):  # It records nothing. It keeps rights still, and other sweepers out.
        for alike, told, asked in _behind():
            # A decision may hold one of these rows and want another, so this waits for none.
            free = alike.select_for_update(skip_locked=True, no_key=True, of=["self"])
            ids = list(free.values_list("id", flat=True))
            is_complete &= len(ids) == alike.count()
            # Release 0.1.0 keeps no note of whom it told. Taking that for nobody would flood everyone at the upgrade.
            for user in User.objects.filter(username__in=[] if told is None else asked - set(told.split("|"))):
                theirs = set(alike.filter(decidable_by(user.as_actor())).values_list("id", flat=True))
                news[user.username] += theirs.intersection(ids)
            rest = iter(ids)
            while some := list(islice(rest, _AT_ONCE)):
                Approval.objects.filter(id__in=some).update(told=with_names(told or "", *asked))
        for name, waiting in news.items():
            if waiting:
                outbox.tell_of_waiting(name, waiting)
    return is_complete


def _behind() -> list[tuple[QuerySet[Approval], str | None, set[str]]]:
    """Return each set of like approvals that someone has yet to be told of, with its `told` and who is asked now."""
    found = []
    for first, alike in alike_pending("told"):
        asked = Deciders.of(first).asked
        if first.told is None or not asked <= set(first.told.split("|")):
            found.append((alike, first.told, asked))
    return found
