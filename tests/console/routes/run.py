from tests.console.routes import OPERATES, SEES_ALL

PAGES = ("", "waterfall/", "conversation/", "children/", "steps/1/", "compare/")
ROUTES = [
    *[("get", f"/runs/{{run}}/{page}", None, SEES_ALL) for page in PAGES],
    ("post", "/runs/{run}/conversation/", {"input": "1"}, "admin"),
    *[("post", "/runs/{run}/", {"action": action}, OPERATES) for action in ("pause", "resume", "cancel")],
]
