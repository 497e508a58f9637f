"""Sayso: the agent whose model asks for the slow reads."""

from benchmarks.peers.programs import slow_reads
from sayso import Agent, tool

reader = Agent("reader", model=slow_reads.scripted_model(), tools=[tool(effect="read")(slow_reads.look_up)])
