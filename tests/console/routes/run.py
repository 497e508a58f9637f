from tests.console.routes import OPERATES, SEES_ALL

PAGES = (
    "",
    "waterfall/",
    "conversation/",
    "children/",
    "steps/1/",
    "compare/",
    "events/1/input/",
    "stream",
    "files/{file}/",
)
ROUTES = [
    *[("get", f"/runs/{{run}}/{page}", None, SEES_ALL) for page in PAGES],
    ("get", "/runs/{run}/fork/", None, OPERATES),
    ("post", "/runs/{run}/fork/", {"step": "1"}, OPERATES),
    ("get", "/runs/{run}/undo/", None, OPERATES),
    ("post", "/runs/{run}/undo/", {"step": "1"}, OPERATES),
    ("post", "/runs/{run}/conversation/", {"input": "1"}, "admin"),
    *[("post", "/runs/{run}/", {"action": action}, OPERATES) for action in ("pause", "resume", "cancel")],
]
