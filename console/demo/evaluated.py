"""The demo's agents as an agent file: `sayso eval console.demo.evaluated --cases console/demo/cases`."""

from console.demo import agents, scripted

AGENTS = [agents.support(scripted.model), agents.goodwill]
