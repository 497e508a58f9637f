"""Shows why a run or an approval matched a search: the masked words around each match."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from django.db.models import Q

from runs.journal import Record, read_records
from runs.models import Run, SearchTerm
from runs.redaction.masking import Mask, masks
from runs.search import contents, words
from runs.search.queries import Search

MOST = 2
"""How many events are quoted for each."""
_WORDS_BEFORE, _WORDS, _LONGEST_WORD, _STRETCH = 5, 16, 80, 200


@dataclass(frozen=True)
class Excerpt:
    label: str
    step: int | None
    pieces: list[tuple[str, bool]]
    """Its words, each with whether it matched."""


def excerpts(search: Search, found: Sequence[tuple[Run, str]]) -> dict[tuple[str, str], list[Excerpt]]:
    """Return the excerpts for each run, given with the id of one of its approvals or with "", by these two ids."""
    runs, terms = {run.id: run for run, _ in found}, {digest: term for term, digest in search.digests.items()}
    wanted = Q(approval="", run__in=[run.id for run, approval in found if not approval])
    wanted |= Q(approval__in=[approval for _, approval in found if approval])
    rows = SearchTerm.objects.filter(wanted, digest__in=terms).values_list("run", "approval", "seq", "digest")
    places: dict[tuple[str, str], dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for run_id, approval, seq, digest in rows:
        places[run_id, approval][seq].add(terms[digest])
    quoted = [(*key, seq) for key, by_seq in places.items() for seq in sorted(by_seq)[:MOST]]
    records, mask = read_records((runs[run_id], seq) for run_id, _, seq in quoted), masks(runs.values())
    shown: dict[tuple[str, str], list[Excerpt]] = defaultdict(list)
    for run_id, approval, seq in quoted:
        run, sought = runs[run_id], places[run_id, approval][seq]
        shown[run_id, approval] += _of_event(run, approval, records[run_id, seq], mask[run.conversation], sought)
    return shown


def _of_event(run: Run, approval: str, record: Record, mask: Mask, sought: set[str]) -> Iterator[Excerpt]:
    for content in (contents.of_approval if approval else contents.of_run)(run, record):
        text = content.text(mask).split()
        if (first := _first_match(text, sought)) is None:
            continue
        start = max(0, first - _WORDS_BEFORE)
        pieces = [(_shortened(word, sought), _matches(word, sought)) for word in text[start : start + _WORDS]]
        more = [("…", False)]
        yield Excerpt(content.label, record.step, more * (start > 0) + pieces + more * (len(text) > start + _WORDS))
        if not (sought := sought.difference(words.terms(" ".join(text[start : start + _WORDS])))):
            return


def _first_match(text: list[str], sought: set[str]) -> int | None:
    """Return the place of the first word that matches. A phone number may go on over several."""
    for start in range(0, len(text), _STRETCH):
        if _matches(" ".join(text[max(0, start - _WORDS_BEFORE) : start + _STRETCH]), sought):
            places = range(start, min(len(text), start + _STRETCH))
            ends = (at for at in places if _matches(" ".join(text[max(0, at - _WORDS_BEFORE) : at + 1]), sought))
            return next(ends, start)
    return None


def _matches(text: str, sought: set[str]) -> bool:
    return not sought.isdisjoint(words.terms(text))


def _shortened(word: str, sought: set[str]) -> str:
    """Return a long word, such as a sentence of Chinese, cut to the part around its match."""
    if len(word) <= _LONGEST_WORD:
        return word
    parts = range(0, len(word), _LONGEST_WORD // 2)
    start = next((at for at in parts if _matches(word[at : at + _LONGEST_WORD], sought)), 0)
    return "…" * (start > 0) + word[start : start + _LONGEST_WORD] + "…" * (len(word) > start + _LONGEST_WORD)
