from tests.console.routes import ADMIN

ROUTES = [
    ("get", "/audit/", None, ADMIN),
]
