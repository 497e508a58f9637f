"""Filters and searches the list of approvals.

Search finds whole words although the text is encrypted, because each row holds keyed hashes of its words. Letter case,
accents and English endings are ignored, so "refunds" finds "Refund" and "chloé" finds "Chloe".
"""

import re
import unicodedata
from contextlib import suppress
from typing import Any, NamedTuple

from django.db.models import Count, Q, QuerySet
from ninja import Field, Schema
from pydantic import ConfigDict

from approvals.models import Approval, ApprovalState, Kind
from approvals.selectors.access import permitted_approvals, visible_approvals
from approvals.selectors.details import approval_details
from approvals.terms import decidable_by
from people.keys import keyring
from people.roles import Actor
from runs import ids
from runs.journal import Erased
from runs.redaction.masking import leaves
from sayso.exceptions import Tampered
from sayso.options import TOOL_NAME
from sayso.text import folded

MAX_WORDS = 300
_LONGEST_STEMMED = 30
_REINDEXED_AT_ONCE = 100
# Unicode counts these as letters of their own, and not as a plain letter with a mark.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})


def index(*values: Any) -> str:
    """Return what `Approval.words` holds for these values."""
    words = _words(_unaccented(" ".join(leaves(values))[:50_000]))[:MAX_WORDS]
    return f" {' '.join(sorted({_digest(stem) for stem in _stems(words)}))} "


def matching(query: str) -> Q:
    """Return a filter for approvals that have every word of the query. A query with no word matches nothing."""
    words = _words(_unaccented(query[:500]))[:10]
    # Release 0.1.0 indexed words as they were spelled. Its rows are found so until `reindex_some` reaches them.
    as_spelled = Q(words_version=0) & _having(_words(query[:500].casefold())[:10])
    return _having(_stems(words)) | as_spelled | (Q(words_version=0) & _having(words))


def reindex_some() -> None:
    """Index anew a few of the approvals that release 0.1.0 stored, the newest first."""
    old = Approval.objects.filter(words_version=0).select_related("run__requester")
    for approval in old.order_by("-id")[:_REINDEXED_AT_ONCE]:
        words = approval.words
        with suppress(Erased, Tampered):
            [detail], run = approval_details([approval]), approval.run
            edit = detail.edit
            edited = [edit.data["edit"], (edit.data.get("preview") or {}).get("summary")] if edit else []
            shown = [detail.shown["args"], detail.preview.get("summary"), detail.shown.get("key")]
            words = index(approval.tool, run.agent, run.requester and run.requester.username, shown) + index(edited)
        # Not if an edit or an erasure has changed its words meanwhile.
        Approval.objects.filter(id=approval.id, words=approval.words).update(words=words, words_version=1)


def _having(words: list[str]) -> Q:
    return Q(*(Q(words__contains=f" {_digest(word)} ") for word in words)) if words else Q(id__in=[])


def _unaccented(text: str) -> str:
    if (text := folded(text)).isascii():
        return text
    letters = (each for each in unicodedata.normalize("NFD", text) if not unicodedata.combining(each))
    return "".join(letters).translate(_PLAIN_LETTERS)


def _words(text: str) -> list[str]:
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))|(?<=\d)\.0+(?!\d)", "", text)
    return list(dict.fromkeys(re.findall(r"[^\W_]+", text)))


def _stems(words: list[str]) -> list[str]:
    """Return the stem of each word.

    Only words of letters are stemmed, so that an id such as "a17s" stays apart from "a17".
    """
    import snowballstemmer  # It loads every language, which most commands would wait for in vain.

    stem = snowballstemmer.stemmer("english").stemWord
    return [stem(word) if word.isalpha() and len(word) <= _LONGEST_STEMMED else word for word in words]


def _digest(word: str) -> str:
    return keyring().keyed_hash("word", word)[:8]


# Tabs, filters and counts.

TABS = {"mine": "For me", "waiting": "All waiting", "outcomes": "Unknown outcomes", "closed": "Decided"}


class ApprovalFilter(Schema):
    model_config = ConfigDict(frozen=True)

    agent: str = ""
    tool: str = ""
    batch: str = Field("", description="The `batch` of an approval, to list those that were proposed with it.")
    q: str = Field("", description="Whole words, all of which must be in the summary, the arguments or the names.")

    @property
    def is_set(self) -> bool:
        return bool(self.agent or self.tool or self.batch or self.q.strip())

    def narrow(self, approvals: QuerySet[Approval]) -> QuerySet[Approval]:
        for column, name in (("run__agent", self.agent.strip()), ("tool", self.tool.strip())):
            if name:
                approvals = approvals.filter(**{column: name}) if TOOL_NAME.fullmatch(name) else approvals.none()
        if self.batch:
            approvals = approvals.filter(in_batch(self.batch.strip()))
        return approvals.filter(matching(self.q)) if self.q.strip() else approvals


def is_batch_id(text: str) -> bool:
    return re.fullmatch(rf"{ids.PATTERN}-[0-9]{{1,10}}", text) is not None


def in_batch(batch: str) -> Q:
    """Return a filter for the approvals of a batch. It spells out what the database needs to use the batches' index."""
    if not is_batch_id(batch):
        return Q(id__in=[])
    return Q(state__in=list(ApprovalState), batch=batch, batch__gt="")


def listed(actor: Actor, tab: str) -> QuerySet[Approval]:
    """Return the approvals in one of `TABS`, in the order of the page."""
    if tab == "closed":
        return visible_approvals(actor).filter(closed_at__isnull=False).order_by("-closed_at")
    pending = permitted_approvals(actor).filter(state=ApprovalState.PENDING).order_by("urgent_at", "id")
    if tab == "outcomes":
        return pending.filter(kind=Kind.OUTCOME)
    return pending.filter(decidable_by(actor)) if tab == "mine" else pending


class PendingCounts(NamedTuple):
    """How many approvals each tab has."""

    waiting: int = 0
    mine: int = 0
    outcomes: int = 0


def count_pending(actor: Actor) -> PendingCounts:
    counts = listed(actor, "waiting").aggregate(
        all=Count("id"), mine=Count("id", filter=decidable_by(actor)), outcomes=Count("id", filter=Q(kind=Kind.OUTCOME))
    )
    return PendingCounts(counts["all"], counts["mine"], counts["outcomes"])


def count_listed(actor: Actor, tab: str, where: ApprovalFilter, after: str = "") -> int:
    """Count the pending approvals in a tab that came after the one with the id `after`."""
    return where.narrow(listed(actor, tab)).filter(id__gt=after).count()
