import runpy
from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.test import override_settings
from django.utils import timezone

from console import settings


@pytest.fixture
def later(monkeypatch):
    """Moves the clock that sessions, tokens, codes and throttles go by."""
    real, ahead = timezone.now, [timedelta()]
    monkeypatch.setattr(timezone, "now", lambda: real() + sum(ahead, timedelta()))
    return lambda **length: ahead.append(timedelta(**length))


@pytest.fixture
def configure(monkeypatch):
    """`configure(PUBLIC_URL=...)` sets `SAYSO_*` variables, and applies the settings that follow from them."""
    with ExitStack() as stack:

        def apply(**variables):
            for name, value in variables.items():
                monkeypatch.setenv(f"SAYSO_{name}", value)
            found = runpy.run_path(settings.__file__)
            wanted = {name: value for name, value in found.items() if name.isupper() and name != "AUTH_USER_MODEL"}
            stack.enter_context(
                override_settings(**wanted | {"ALLOWED_HOSTS": [*found["ALLOWED_HOSTS"], "testserver"]})
            )

        yield apply
