"""The rule for a group's name, which agent files and the console share."""

import re

_NAME = re.compile(r"\w[\w .-]{0,63}")
RULE = "Use up to 64 letters, digits, spaces, dots, _ or -."


def spelling_of(text: str) -> str | None:
    """The one spelling of a group's name, or None if no group can be called that."""
    name = " ".join(text.split()).lower()
    return name if _NAME.fullmatch(name) else None
