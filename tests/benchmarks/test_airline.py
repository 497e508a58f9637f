"""Seven of τ-bench's airline conversations. `python -m benchmarks.airline` scores all fifty."""

import pytest

from benchmarks.airline import scored
from tests.support.recordings import DATA


@pytest.mark.skipif(not DATA.is_dir(), reason=f"τ-bench's airline conversations are not in {DATA}.")
def test_completion_agrees_with_the_benchmarks_own_reward():
    results = list(scored(slice(5, None, 7)))
    assert [verdict.scores["completion"] for _, verdict in results] == [task["reward"] for task, _ in results]
    assert {task["reward"] for task, _ in results} == {0, 1}
