"""A model agent whose provider is named by `MODEL`."""

import os

from sayso import Agent, Retry, tool


@tool(effect="read")
def weather(city: str) -> str:
    """Today's weather."""
    return f"Sunny in {city}"


forecaster = Agent("forecaster", model=os.environ["MODEL"], tools=[weather], retry=Retry(attempts=2, delay=0))
