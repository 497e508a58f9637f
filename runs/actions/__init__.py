"""Agents that run elsewhere. A thread is a run, an action is a tool step, and a claim is its intent.

No worker takes such a run. Each request moves it on under its row's lock, through the engine's own `calls.advance`.
"""
