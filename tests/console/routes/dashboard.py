from runs.models import PublishedAgent, PublishedTool
from tests.console.routes import ADMIN, ANYONE, OPERATES, STARTS

SEES_EVERY_RUN = "viewer operator auditor admin"
ROUTES = [
    *[("get", path, None, ANYONE) for path in ("/", "/runs/", "/agents/", "/agents/payer/")],
    *[("get", path, None, ANYONE) for path in ("/search/?q=pay", "/runs/?q=pay")],
    *[("get", path, None, SEES_EVERY_RUN) for path in ("/tools/", "/tools/pay/", "/workers/")],
    *[("post", f"/{page}/spare/{verb}/", {}, OPERATES) for page in ("agents", "tools") for verb in ("hold", "release")],
    ("post", "/team/", {"team": ""}, ANYONE),
    ("post", "/tools/spare/loosen/", {"reversible": "on"}, ADMIN),
    ("post", "/runs/new/", {"agent": "payer", "input": "1"}, STARTS),
    ("post", "/runs/bulk/", {"action": "resume", "id": "{run}"}, OPERATES),
    ("post", "/api/v1/runs/bulk", {"action": "resume", "ids": ["{run}"]}, OPERATES),
]


def ids(engine, cast, run):
    """Something to hold that no other route's run needs."""
    PublishedAgent.objects.get_or_create(name="spare", kind="workflow")
    PublishedTool.objects.get_or_create(name="spare", effect="read", outside=True, schema_json="{}")
    return {}
