from tests.console.routes import ADMIN, ANYONE

ROUTES = [
    ("get", "/notifications/", None, ADMIN),
    ("get", "/notifications/mine/", None, ANYONE),
    *[("post", f"/notifications/add/{channel}/", {}, ADMIN) for channel in ("mail", "chat", "webhook")],
    ("get", "/notifications/{destination}/", None, ADMIN),
    *[
        ("post", f"/notifications/{{destination}}/{act}/", {}, ADMIN)
        for act in ("test", "switch", "team", "retry", "remove")
    ],
]
