from contextlib import ExitStack
from pathlib import Path
from textwrap import dedent

import pytest

from evaluation.cases import files
from evaluation.trials.stage import open_stage
from evaluation.trials.standins import RecordedCatalog
from evaluation.trials.verdict import score_trial
from runs.engine.catalog import Catalog


@pytest.fixture
def play():
    """`play(yaml, *agents)` gives the verdict, with the trial as `play.trial`."""

    def played(text, *agents, recorded=True, policies=None, injector=None, own=None):
        [filed] = files.parse(dedent(text), Path("case.yaml"))
        assert isinstance(filed, files.LoadedCase), filed
        with ExitStack() as stack:
            stage = stack.enter_context(open_stage((RecordedCatalog if recorded else Catalog)(agents), policies))
            played.trial = stage.play(filed.case, injector)
            return score_trial(played.trial, own)

    return played
