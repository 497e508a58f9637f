"""A tool that no agent declares, and that no catalog can find."""

from sayso import tool

reached = []


@tool
def wipe(disk: str) -> str:
    reached.append(disk)
    return "real"
