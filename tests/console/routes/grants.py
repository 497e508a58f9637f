from approvals.answering.granting import GrantRequest
from approvals.models import Grant
from runs import starting
from runs.models import Run
from tests.console.routes import ANYONE, DECIDES, SEES_ALL

REVOKES = "approver operator admin"
ROUTES = [
    ("get", "/approvals/grants/", None, ANYONE),
    ("get", "/api/v1/grants", None, ANYONE),
    ("get", "/approvals/grants/{grant}/", None, SEES_ALL),
    ("get", "/api/v1/grants/{grant}", None, SEES_ALL),
    ("get", "/approvals/{approval}/grant/", None, DECIDES),
    ("post", "/approvals/{approval}/grant/", {"calls": "1", "seconds": "300", "do": "confirm"}, DECIDES),
    ("post", "/approvals/grants/{grant}/", {}, REVOKES),
    ("delete", "/api/v1/grants/{grant}", None, REVOKES),
]


def ids(engine, cast, run):
    if not Grant.objects.exists():
        engine.set_policies("policies: [{name: ask, then: ask, grants: {calls: 5}}]")
        other = engine.work(starting.start(cast.rae, starting.RunRequest(Run.objects.get(id=run).agent, 2)))
        engine.decide("abe", "approve", engine.pending(other)[0], grant=GrantRequest())
    return {"grant": Grant.objects.earliest("pk").pk}
