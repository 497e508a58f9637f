from tests.console.routes import OPERATES, SEES_ALL

ROUTES = [
    ("get", "/runs/{run}/", None, SEES_ALL),
    *[("post", "/runs/{run}/", {"action": action}, OPERATES) for action in ("pause", "resume", "cancel")],
]
