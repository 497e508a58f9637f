from people.accounts import find_group, find_user
from people.tokens import add_token
from tests.console.routes import ADMIN

ROUTES = [
    *[("get", f"/people/{page}", None, ADMIN) for page in ("", "tokens/", "groups/{group}/")],
    *[("post", f"/people/{page}", {}, ADMIN) for page in ("add/", "groups/", "tokens/add/", "sign-in/", "{person}/")],
    ("post", "/people/{person}/sign-out/", {}, ADMIN),
    ("post", "/people/{person}/unlink-slack/", {}, ADMIN),
    ("post", "/people/tokens/{token}/revoke/", {}, ADMIN),
]


def ids(engine, cast, run):
    return {"person": find_user("fin").pk, "group": find_group("finance").pk, "token": add_token(cast.ada, "fin")[:14]}
