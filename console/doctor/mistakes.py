"""Lets the settings load however wrong they are, so that one mistake does not hide the rest. It runs before Django."""

import os
import re
from importlib import import_module

from console import environment
from sayso.exceptions import Misconfigured

_KEYS = ("SAYSO_SECRET_KEY", "SAYSO_ENCRYPTION_KEYS")

set_aside: dict[str, str] = {}
"""Each variable that was dropped or given a stand-in, with what was wrong with it."""


def set_aside_mistakes() -> None:
    """Import the settings, dropping or replacing one wrong variable at a time until they load."""
    while True:
        try:
            import_module("console.settings")
        except Misconfigured as mistake:
            mentioned = re.findall(r"SAYSO_\w+", str(mistake))
            named = [name for name in mentioned if name not in set_aside]
            # One that only follows from dropping a variable is put down to that variable's mistake.
            cause = next((set_aside[name] for name in mentioned if name in set_aside), str(mistake))
            if missing := [name for name in named if name in _KEYS and not environment.text(name)]:
                os.environ |= {name: environment.new_key() for name in missing}
            elif given := [name for name in named if name in os.environ][:1]:
                del os.environ[given[0]]
            else:
                raise
            set_aside.update(dict.fromkeys(missing or given, cause))
        else:
            return
