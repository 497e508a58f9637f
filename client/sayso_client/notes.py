"""Small files by which a hook or a proxy finds a call that an earlier process left open. They hold only ids."""

import json
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

_KEPT_SECONDS = 7 * 86400


class Notes:
    def __init__(self) -> None:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        self._folder = state / "sayso-client"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    path.unlink()

    def read(self, name: str) -> dict[str, Any] | None:
        try:
            return dict(json.loads((self._folder / name).read_bytes()))
        except FileNotFoundError:
            return None

    def write(self, name: str, note: dict[str, Any]) -> dict[str, Any]:
        draft = self._folder / f"draft-{uuid.uuid4().hex}"
        with draft.open("w") as file:
            json.dump(note, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._folder / name)
        return note

    def drop(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)
