"""Builds Slack's blocks. Every text is `plain_text`, in which Slack finds no mention, link or formatting."""

import html
import re
from collections.abc import Sequence
from typing import Any

from sayso import codec
from sayso.numbers import write_number
from sayso.text import HIDDEN, code_point, label

Block = dict[str, Any]

LONGEST_VALUE, MOST_ITEMS = 1000, 10
LONGEST_INPUT = 3000
_LONGEST_TEXT, _LONGEST_FIELD, _MOST_FIELDS = 3000, 2000, 10
_MOST_BLOCKS, _LONGEST_MESSAGE = 40, 6000
"""Slack takes 50 blocks. This leaves room for the buttons, and keeps a message short enough to be read."""
_PADDING = re.compile(r"\s{5,}")


def is_plain(value: Any) -> bool:
    """Return whether a value can be shown exactly: it is short, hides nothing, and is at most a flat list."""
    if isinstance(value, list | tuple):
        is_flat = not any(isinstance(each, list | tuple) or "\n" in str(each) for each in value)
        return len(value) <= MOST_ITEMS and is_flat and all(map(is_plain, value))
    if isinstance(value, dict):
        return not value
    words = in_words(value)
    return len(words) <= LONGEST_VALUE and not (words.isspace() or HIDDEN.search(words) or _PADDING.search(words))


def in_words(value: Any, name: str = "") -> str:
    """Return a plain value as the approval's page words it."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if value is None:
        return "Not set"
    if isinstance(value, str | list | tuple | dict) and not value:
        return "Empty"
    if isinstance(value, list | tuple):
        return "\n".join(f"{number}. {in_words(each, name)}" for number, each in enumerate(value, 1))
    return write_number(value, name) if isinstance(value, float) else codec.as_text(value)


def named(key: str) -> str:
    """Return a key as a label. One that is no name, such as a path, stays as it is."""
    return label(key) if key.isidentifier() or not key.strip() else key


def plain(words: str) -> Block:
    """Return a text object. Slack decodes these three entities, and without `emoji` it leaves `:x:` as it is."""
    visible = HIDDEN.sub(lambda found: f"({code_point(found[0])})", words)
    return {"type": "plain_text", "text": html.escape(visible, quote=False) or " ", "emoji": False}


def header(words: str) -> Block:
    return {"type": "header", "text": plain(words)}


def section(words: str) -> Block:
    """Return a paragraph that Slack does not fold behind "see more"."""
    return {"type": "section", "text": plain(words), "expand": True}


def context(*words: str) -> Block:
    """Return a line of small print. Labels go in these, so that no value can pass for one."""
    return {"type": "context", "elements": [plain(each) for each in words if each]}


def columns(*words: str) -> Block:
    return {"type": "section", "fields": [plain(each) for each in words], "expand": True}


def button(words: str, action_id: str, **more: str) -> Block:
    return {"type": "button", "text": plain(words), "action_id": action_id, **{k: v for k, v in more.items() if v}}


def fits(blocks: Sequence[Block]) -> bool:
    """Return whether Slack takes these blocks whole. It counts an emoji as two characters."""
    sizes = []
    for block in blocks:
        most = _LONGEST_FIELD if "fields" in block else _LONGEST_TEXT
        texts = [block["text"]] if "text" in block else block.get("fields") or block.get("elements", [])
        sizes += [len(each["text"].encode("utf-16-le")) // 2 for each in texts]
        if texts and (len(texts) > _MOST_FIELDS or max(sizes[-len(texts) :]) > most):
            return False
    return len(blocks) <= _MOST_BLOCKS and sum(sizes) <= _LONGEST_MESSAGE
