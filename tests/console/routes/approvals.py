from approvals.models import Approval
from tests.console.routes import ANYONE, DECIDES, OPERATES, SEES_ALL

ROUTES = [
    ("get", "/approvals/", None, ANYONE),
    ("get", "/approvals/count/", None, ANYONE),
    ("post", "/approvals/together/", {"id": "{approval}", "decision": "reject", "confirmed": "1"}, DECIDES),
    ("get", "/approvals/batches/{batch}/", None, SEES_ALL),
    ("post", "/approvals/batches/{batch}/", {"id": "{approval}", "decision": "reject", "confirmed": "1"}, DECIDES),
    ("get", "/approvals/{approval}/", None, SEES_ALL),
    ("post", "/approvals/{approval}/", {"decision": "approve"}, DECIDES),
    ("post", "/approvals/{approval}/", {"comment": "Hm."}, "approver operator admin"),
    ("post", "/approvals/{outcome}/", {"decision": "happened"}, OPERATES),
    ("get", "/approvals/{approval}/files/1/", None, SEES_ALL),
    ("get", "/approvals/{approval}/file/{file}/", None, SEES_ALL),
    ("get", "/approvals/{approval}/values/{run}/1/input/", None, SEES_ALL),
    ("get", "/approvals/{approval}/diff/", None, SEES_ALL),
    ("get", "/approvals/{approval}/diff/edited/", None, SEES_ALL),
    ("get", "/approvals/{approval}/review/{draft}/diff/", None, DECIDES),
    ("post", "/approvals/{approval}/edit/", {"arg-amount": "2"}, DECIDES),
    ("get", "/approvals/{approval}/edit/{draft}/", None, DECIDES),
    ("post", "/approvals/{approval}/review/{draft}/", {}, DECIDES),
]


def ids(engine, cast, run):
    Approval.objects.filter(run=run).update(batch=f"{run}-1")
    return {"batch": f"{run}-1"}
