"""Makes users' and models' text safe to show: characters that hide, reorder or command are spelled out."""

import re

# Controls other than tab and line breaks, zero-width and direction marks, fillers, selectors, tags and lone surrogates.
# U+FE0F, which only asks for an emoji's colour, is left alone.
HIDDEN = re.compile(
    "\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u2028-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0e\ufeff\uffa0\ufff9-\ufffb\U0001d173-\U0001d17a"
    "\U000e0000-\U000e0fff]"
)


def code_point(character: str) -> str:
    return f"U+{ord(character):04X}"


def for_terminal(text: str) -> str:
    return HIDDEN.sub(lambda found: f"<{code_point(found[0])}>", text)
