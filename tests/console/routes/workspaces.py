from sayso import tool
from tests.console.routes import SEES_ALL
from tests.support.workspaces import calling, put

PAGES = ("workspace/", "workspace/download/", "steps/1/changes/")
ROUTES = [
    *[("get", f"/runs/{{coded}}/{page}", None, SEES_ALL) for page in PAGES],
    *[("get", f"/api/v1/runs/{{coded}}/{page[:-1]}", None, SEES_ALL) for page in PAGES],
]


@tool
def hand_in():
    pass


def ids(engine, cast, run):
    """The run asks for an approval, since an approver sees only the runs that have asked them."""
    coder = calling((put, {"path": "a", "text": "a"}), (hand_in, {}))
    engine.load(*engine.worker.catalog.agents.values(), coder)
    return {"coded": engine.work(engine.start(coder)).id}
