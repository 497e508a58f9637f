"""Finds approvals by whole words, although their text is encrypted: each row holds keyed hashes of its words."""

import re
from typing import Any

from django.db.models import Q

from people.keys import keyring
from runs.hiding.masking import leaves
from sayso.words import composed

MAX_WORDS = 300


def index(*values: Any) -> str:
    """What `Approval.words` holds for these values."""
    return f" {' '.join(sorted(map(_digest, _words(' '.join(leaves(values))[:50_000])[:MAX_WORDS])))} "


def matching(query: str) -> Q:
    """Every word must be there. A query with no word in it matches nothing."""
    digests = [_digest(word) for word in _words(query[:500])[:10]]
    return Q(*(Q(words__contains=f" {digest} ") for digest in digests)) if digests else Q(id__in=[])


def _words(text: str) -> list[str]:
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))|(?<=\d)\.0+(?!\d)", "", composed(text.casefold()))
    return list(dict.fromkeys(re.findall(r"[^\W_]+", text)))


def _digest(word: str) -> str:
    return keyring().keyed_hash("word", word)[:8]
