"""Finds approvals by whole words, although their text is encrypted: each row holds keyed hashes of its words.

Letter case, accents and English endings are ignored, so "refunds" finds "Refund" and "chloé" finds "Chloe".
"""

import re
import unicodedata
from contextlib import suppress
from typing import Any

from django.db.models import Q

from approvals.models import Approval
from approvals.queue.reading import dossiers
from people.keys import Tampered, keyring
from runs.hiding.masking import leaves
from runs.journal import Erased
from sayso.words import folded

MAX_WORDS = 300
_LONGEST_STEMMED = 30
_REINDEXED_AT_ONCE = 25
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
            [dossier], run = dossiers([approval]), approval.run
            edit = dossier.edit.data if dossier.edit else {}
            edited = [edit.get("edit"), (edit.get("preview") or {}).get("summary")]
            shown = [dossier.shown["args"], dossier.preview.get("summary"), dossier.shown.get("key")]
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
    """Only words of letters are stemmed, so that an id such as "a17s" stays apart from "a17"."""
    import snowballstemmer  # It loads every language, which most commands would wait for in vain.

    stem = snowballstemmer.stemmer("english").stemWord
    return [stem(word) if word.isalpha() and len(word) <= _LONGEST_STEMMED else word for word in words]


def _digest(word: str) -> str:
    return keyring().keyed_hash("word", word)[:8]
