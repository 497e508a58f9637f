"""Plays one case through the real engine, with stand-ins for every tool.

with open_stage(load_agents(["agents.py"], recorded=True)) as stage:
    trial = stage.play(case, injector)
    verdict = judge(trial)
"""
