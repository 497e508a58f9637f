"""One airline conversation of `python -m benchmarks.savings`."""

import math

import pytest

from benchmarks.savings.passes import play_all
from tests.support.recordings import DATA

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"τ-bench's airline conversations are not in {DATA}.")


def test_faults_that_make_a_restarting_agent_repeat_a_write_do_not_make_sayso():
    played = play_all(0.15, seed=0, which=slice(41, 42))
    [sayso], [restarting] = played["Sayso"], played["restarts the turn"]
    assert math.isfinite(sayso.seconds)
    assert sayso.repeated_writes == 0 < restarting.repeated_writes
    assert sayso.needed_calls < sayso.model_calls + sayso.tool_calls < restarting.model_calls + restarting.tool_calls
