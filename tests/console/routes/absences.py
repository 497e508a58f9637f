from people.accounts import find_user
from tests.console.routes import ADMIN, AUDITS, DECIDES

AWAY = {"stand_in": "fay", "until": "tomorrow"}
ROUTES = [
    ("put", "/api/v1/me/away", AWAY, DECIDES),
    ("get", "/api/v1/me/away", None, DECIDES),
    ("delete", "/api/v1/me/away", None, DECIDES),
    ("get", "/people/absences/", None, ADMIN),
    ("post", "/people/absences/{absent}/", AWAY, ADMIN),
    ("get", "/api/v1/absences", None, AUDITS),
    ("put", "/api/v1/absences/fin", AWAY, ADMIN),
    ("delete", "/api/v1/absences/fin", None, ADMIN),
]


def ids(engine, cast, run):
    return {"absent": find_user("fin").pk}
