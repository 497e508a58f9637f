from tests.console.routes import ANYONE, STARTS

ROUTES = [
    ("get", "/", None, ANYONE),
    ("get", "/runs/", None, ANYONE),
    ("post", "/runs/new/", {"agent": "payer", "input": "1"}, STARTS),
]
