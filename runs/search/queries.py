"""Turns what someone typed into a filter for runs or approvals. It adds to the rule for who may see them."""

import re
from functools import cached_property

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from runs import clock, ids
from runs.journal import Type
from runs.models import Event, Run, SearchTerm
from runs.redaction import patterns
from runs.search import indexing, words
from sayso.exceptions import Invalid

MAX_CHARACTERS, MAX_WORDS = 500, 16
LATE_SECONDS = 30
"""The index counts as incomplete if it lacks a run that has not changed for this long."""
_FEW = 500
_ID = re.compile(rf"(?:\S*/(?:runs|approvals)/|\W*)({ids.PATTERN})(?:[/?#]\S*|\W*)", re.IGNORECASE | re.ASCII)


class Search:
    """One query. Raises `Invalid` if it is too long. One that has no word matches nothing."""

    def __init__(self, query: str) -> None:
        if len(query := query.strip()) > MAX_CHARACTERS:
            raise Invalid(f"A search may be at most {MAX_CHARACTERS} characters long.", {"q": "too long"})
        named = _ID.fullmatch(query)
        self.id = named[1].lower() if named else ""
        """The id of a run or an approval, if that or the address of its page is all that was typed."""
        self.words = words.wanted(self.id or query)
        if len(self.words) > MAX_WORDS:
            raise Invalid(f"A search may have at most {MAX_WORDS} words. Keep the rarest.", {"q": "too long"})

    @cached_property
    def digests(self) -> dict[str, int]:
        """The keyed hash of each term that it looks for."""
        version = self._patterns_version
        return {term: indexing.digest_of(term, version) for word in self.words for each in word for term in each}

    def runs(self) -> Q:
        """Return a filter for the runs that have every word, or the id."""
        found = self._having(SearchTerm.objects.filter(approval=""), "run") & self._is_settled("conversation")
        if not self.id:
            return found
        return Q(id__in=Run.objects.filter(found).values("id").union(Run.objects.filter(id=self.id).values("id")))

    def approvals(self) -> Q:
        """Return a filter for the approvals that have every word."""
        terms = SearchTerm.objects.filter(approval__gt="")
        found = self._checking_each(terms) if self._is_common_in(terms) else self._having(terms, "approval")
        return found & self._is_settled("run__conversation")

    def _is_common_in(self, terms: QuerySet[SearchTerm]) -> bool:
        """Check whether each word has a spelling whose terms are all held by many."""

        def is_common(term: str) -> bool:
            return terms.filter(digest=self.digests[term])[_FEW:].exists()

        return bool(self.words) and all(any(all(map(is_common, each)) for each in word) for word in self.words)

    def _checking_each(self, terms: QuerySet[SearchTerm]) -> Q:
        """Return `_having` for approvals, in a form that the database can only apply, and not start from.

        PostgreSQL takes a common word's approvals for few, and would fetch every one before it chose a page of them.
        """

        def has(term: str) -> Coalesce:
            return Coalesce(Exists(terms.filter(digest=self.digests[term], approval=OuterRef("id"))), False)

        return Q(*(Q(*(Q(*map(has, spelling)) for spelling in word), _connector=Q.OR) for word in self.words))

    def _is_settled(self, conversation: str) -> Q:
        """Return a filter that leaves out a conversation with a secret that the index does not know of yet.

        So a secret stops matching in the commit that declares it, and nothing has to be decrypted to tell.
        """
        unseen = Exists(Event.objects.filter(type=Type.MASKED, run=OuterRef("id"), seq__gt=OuterRef("indexed_seq")))
        return Q(*(~Q((f"{conversation}__in", runs.filter(unseen).values("conversation"))) for runs in self._due))

    @cached_property
    def _due(self) -> list[QuerySet[Run]]:
        """The runs that have events which the index lacks.

        They are named if they are few. PostgreSQL expects a third of all runs to be due, and would read the table.
        """
        digested, busy, _ = indexing.behind(self._patterns_version)
        listed = [(runs, list(runs.values_list("id", flat=True)[:_FEW])) for runs in (digested, busy)]
        return [Run.objects.filter(id__in=few) if len(few) < _FEW else runs for runs, few in listed if few]

    @cached_property
    def _patterns_version(self) -> int:
        return patterns.version()

    def _having(self, terms: QuerySet[SearchTerm], column: str) -> Q:
        def holders(spelling: words.Spelling) -> QuerySet[SearchTerm]:
            first, *others = (terms.filter(digest=self.digests[term]) for term in spelling)
            return first.filter(*(Q((f"{column}__in", each.values(column))) for each in others))

        # A union and not an OR, for which the database would go through every run.
        found = [[holders(spelling).values(column) for spelling in word] for word in self.words]
        return Q(*(Q(id__in=first.union(*others)) for first, *others in found)) if found else Q(id__in=[])


def is_incomplete() -> bool:
    """Check whether the index is still catching up, as after an upgrade or a change of the redaction patterns."""
    digested, _, outdated = indexing.behind(patterns.version())
    # Each is read in the order of its index, since for `exists` PostgreSQL would look through the table.
    changed = digested.reverse().values_list("updated_at", flat=True)[:_FEW]
    late = clock.after(-LATE_SECONDS)
    return any(each < late for each in changed) or outdated.values("id").first() is not None
