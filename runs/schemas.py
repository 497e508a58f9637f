"""What every request must satisfy: the base class of the API's bodies, and the rules for a run's labels."""

import re

from pydantic import BaseModel, ConfigDict

from sayso.exceptions import Invalid


class Body(BaseModel):
    """A request's body. A key that Sayso does not know is refused, never ignored."""

    model_config = ConfigDict(extra="forbid")


MAX_LABELS = 32
LABEL_KEY = re.compile(r"[A-Za-z_][\w./-]{0,63}", re.ASCII)
LABEL_VALUE = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{0,256}")


def typed_label(text: str) -> tuple[str, str]:
    """Parse `key:value`."""
    key, colon, value = text.partition(":")
    if not (colon and LABEL_KEY.fullmatch(key.strip()) and LABEL_VALUE.fullmatch(value)):
        raise Invalid(f"A label is written key:value, like team:billing, not {text[:80]!r}.")
    return key.strip(), value.strip()
