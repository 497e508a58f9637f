from runs.models import Event
from tests.console.routes import ADMIN

ROUTES = [
    *[("get", f"/audit/{page}", None, ADMIN) for page in ("", "evidence/", "retention/", "runs/{run}/")],
    ("get", "/audit/runs/{executed}/{intent}/", None, ADMIN),
    ("post", "/audit/runs/{run}/", {"sure": "on"}, ADMIN),
    ("post", "/audit/export/", {"since": "never"}, ADMIN),
    ("post", "/audit/export/", {"since": "1s"}, ADMIN),
    ("post", "/audit/seal/", None, ADMIN),
    ("post", "/audit/retention/", {"agent": "*", "period": "forever"}, ADMIN),
]


def ids(engine, cast, run):
    intent = Event.objects.filter(type="call.intended").earliest("at")
    return {"executed": intent.run_id, "intent": intent.seq}
