"""One pass of every agent over the conversations, at one rate of faults and with one seed."""

import random

from benchmarks.airline import conversations
from evaluation.sandbox import bootstrap
from tests.support.recordings import Recording


def play_all(rate, seed, which=slice(None)):
    bootstrap.set_up()
    from benchmarks.savings.journalled import journalled
    from benchmarks.savings.restarting import Restarting

    random.seed(seed)  # For the jitter of backoffs.
    recordings = [Recording(line) for line in conversations()[which]]
    with journalled() as sayso:
        sayso.play(recordings[0], 0, seed)  # Its first model call imports a library.
        agents = {
            "Sayso": sayso,
            "restarts the turn": Restarting(keeps_turns=True),
            "restarts the task": Restarting(keeps_turns=False),
        }
        return {name: [agent.play(each, rate, seed) for each in recordings] for name, agent in agents.items()}
