"""What a run's label may be, for whoever starts a run and whoever searches for one."""

import re

from sayso.exceptions import Invalid

MAX_LABELS = 32
LABEL_KEY = re.compile(r"[A-Za-z_][\w./-]{0,63}", re.ASCII)
LABEL_VALUE = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{0,256}")


def typed_label(text: str) -> tuple[str, str]:
    """Parse `key:value`."""
    key, colon, value = text.partition(":")
    if not (colon and LABEL_KEY.fullmatch(key.strip()) and LABEL_VALUE.fullmatch(value)):
        raise Invalid(f"A label is written key:value, like team:billing, not {text[:80]!r}.")
    return key.strip(), value.strip()
