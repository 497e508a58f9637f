"""The context processor for the navigation around every page."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest

from approvals.notifications import destinations
from console import left_out, narrowing
from people import teams
from people.roles import Role
from people.signin import actor_of
from runs.search.queries import is_incomplete


def frame(request: HttpRequest) -> dict[str, Any]:
    if not (hasattr(request, "user") and request.user.is_authenticated):
        return {}
    actor = actor_of(request)
    links = [("Overview", "/"), ("Approvals", "/approvals/"), ("Runs", "/runs/")]
    if actor.sees_every_run:
        links.append(("Evaluation", "/evaluation/"))
    failing = destinations.count_failing() if actor.has(Role.ADMIN) else 0
    if actor.has(Role.ADMIN):
        told = f"Notifications ({failing} failing)" if failing else "Notifications"
        links += [("Policies", "/policies/"), (told, "/notifications/"), ("Audit", "/audit/")]
        links.append(("People", "/people/"))
    elif actor.has(Role.AUDITOR):
        links += [("Policies", "/policies/"), ("Audit", "/audit/")]
    here = "/" + "".join(f"{part}/" for part in request.path.split("/")[1:2] if part)
    here = "/" if here in ("/agents/", "/tools/", "/workers/") else here
    marked = [(*link, link[1] == here) for link in links]
    shown = {"actor": actor, "banner": settings.SAYSO_BANNER, "links": marked, "failing": failing}
    shown["team_strip"] = narrowing.strip(request)
    if actor.has(Role.ADMIN) and actor.teams:
        shown["teams_without_group"] = teams.without_group()
        if here == "/notifications/" or (here == "/" and left_out.is_news()):
            shown["left_out_by_teams"] = left_out.warnings()
    return shown | {"is_indexing": is_incomplete}  # Only a page of search results calls it.
