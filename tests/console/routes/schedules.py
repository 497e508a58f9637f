from approvals.gate import BACKENDS
from runs.models import PublishedAgent, PublishedSchedule
from runs.schedules import publishing
from sayso import Schedule
from tests.console.routes import ANYONE, OPERATES

ROUTES = [
    ("get", "/agents/nightly/", None, ANYONE),
    *[("get", f"/api/v1/schedules{part}", None, "viewer operator auditor admin") for part in ("", "/{schedule}/ticks")],
    *[("post", f"/schedules/{{schedule}}/{verb}/", {}, OPERATES) for verb in ("pause", "resume", "run")],
    *[("post", f"/api/v1/schedules/{{schedule}}/{verb}", None, OPERATES) for verb in ("pause", "resume", "run")],
]


def ids(engine, cast, run):
    PublishedAgent.objects.get_or_create(name="nightly", kind="workflow", version="1")
    publishing.publish("nightly", "1", [Schedule("0 0 29 2 *", overlap="allow")], BACKENDS.notifier)
    return {"schedule": PublishedSchedule.objects.get(agent="nightly").id}
