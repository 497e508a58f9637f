"""A model's turn with several slow reads, timed from the reply that asks for them until it has their results.

The model is scripted in every system, and leaves a mark each time that it is called.
"""

from benchmarks.peers.programs.slow_reads import READS

READ_MS = 1000
TITLE = f"a model's turn with {READS} reads of {{}} ms"


def turn(system, milliseconds=READ_MS):
    system.expect_model()
    system.ask("start_turn", milliseconds)
    asked, told = system.marks.take(2)
    system.ask("finish")
    system.settle()
    return {"turn": [told - asked], "turn_overhead": [(told - asked) * 1000 - milliseconds]}
