from tests.console.routes import ADMIN, AUDITS

ROUTES = [
    *[("get", f"/policies/{page}", None, ADMIN) for page in ("edit/", "import/", "try/", "health/")],
    *[("get", f"/policies/{page}", None, AUDITS) for page in ("", "export/", "versions/", "versions/1/")],
    ("get", "/policies/suggestions/", None, ADMIN),
    ("get", "/policies/versions/1/export/", None, AUDITS),
    *[("post", f"/policies/{action}/", {}, ADMIN) for action in ("edit", "check", "move", "review", "import")],
    *[("get", f"/policies/{page}", None, ADMIN) for page in ("remove/?name=ask", "versions/1/restore/")],
]
