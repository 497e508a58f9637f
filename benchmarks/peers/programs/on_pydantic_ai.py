"""Pydantic AI: an agent with its defaults. It stores nothing, so it takes part only in a turn's parallel calls."""

from pydantic_ai import Agent

from benchmarks.peers.programs import slow_reads
from benchmarks.peers.programs.orders import obey

reader = Agent(slow_reads.scripted_model(), tools=[slow_reads.look_up])


def start_turn(milliseconds):
    assert reader.run_sync(str(milliseconds)).output == "Done."


def finish():
    """`start_turn` returns only when the run has ended."""


obey(start_turn, finish)
