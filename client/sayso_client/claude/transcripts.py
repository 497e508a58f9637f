"""What the user and Claude have said, from a session's transcript."""

import json
from contextlib import suppress
from pathlib import Path

from sayso_client.plain import text_of
from sayso_client.threads import Message


def conversation(path: str | None) -> list[Message]:
    """The format is Claude's own and the file may be half written, so what cannot be read is left out."""
    messages: list[Message] = []
    with suppress(OSError), Path(path or "").open("rb") as lines:
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):
                entry = json.loads(line)
                if entry["type"] in ("user", "assistant") and not (entry.get("isMeta") or entry.get("isSidechain")):
                    messages.append({"role": entry["type"], "content": text_of(entry["message"]["content"])})
    return messages
