from approvals.audit import verify_jobs
from runs.models import Event
from tests.console.routes import ADMIN, AUDITS

ROUTES = [
    *[("get", f"/audit/{page}", None, AUDITS) for page in ("", "evidence/", "retention/", "runs/{run}/", "rights/")],
    *[("get", f"/audit/verify/{page}", None, AUDITS) for page in ("", "{verification}/")],
    ("post", "/audit/verify/", {}, AUDITS),
    *[("get", f"/api/v1/audit/{part}", None, AUDITS) for part in ("events", "rights", "policies", "retention", "seal")],
    ("post", "/api/v1/audit/exports", {"since": "1s"}, AUDITS),
    ("post", "/api/v1/audit/verifications", {"seals": []}, AUDITS),
    ("get", "/api/v1/audit/verifications/{verification}", None, AUDITS),
    ("get", "/audit/runs/{executed}/{intent}/", None, AUDITS),
    ("post", "/audit/runs/{run}/", {"sure": "on"}, ADMIN),
    ("post", "/audit/export/", {"since": "never"}, AUDITS),
    ("post", "/audit/export/", {"since": "1s"}, AUDITS),
    ("post", "/audit/seal/", None, ADMIN),
    ("post", "/audit/retention/", {"agent": "*", "period": "forever"}, ADMIN),
]


def ids(engine, cast, run):
    intent = Event.objects.filter(type="call.intended").earliest("at")
    return {"executed": intent.run_id, "intent": intent.seq, "verification": verify_jobs.request(cast.ada).id}
