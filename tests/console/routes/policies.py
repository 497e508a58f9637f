from tests.console.routes import ADMIN

ROUTES = [
    *[("get", f"/policies/{page}", None, ADMIN) for page in ("", "edit/", "import/", "export/", "try/", "health/")],
    *[("get", f"/policies/{page}", None, ADMIN) for page in ("suggestions/", "versions/", "versions/1/")],
    ("get", "/policies/versions/1/export/", None, ADMIN),
    *[("post", f"/policies/{action}/", {}, ADMIN) for action in ("edit", "check", "move", "review", "import")],
    *[("get", f"/policies/{page}", None, ADMIN) for page in ("remove/?name=ask", "versions/1/restore/")],
]
