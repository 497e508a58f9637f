"""Narrowing the console's lists to one team. It is a view and never a right, so no check of a right consults it."""

from dataclasses import replace

from django.http import HttpRequest

from people.roles import Actor
from people.signin import actor_of
from sayso.exceptions import Invalid, suggest

POINTING = ("agent", "parent", "forked_from", "batch", "run")
"""The filters by which an address names something of one team. Such a link works whichever team is chosen."""
_CHOSEN = "team"


def choices(actor: Actor) -> list[str]:
    """Return the teams that this person sees, if they are several."""
    one_of_each = {team: agent for agent, team in actor.teams.items() if actor.token_reaches(agent)}
    teams = sorted(team for team, agent in one_of_each.items() if actor.reaches(agent))
    return teams if len(teams) > 1 else []


def choose(request: HttpRequest, team: str) -> None:
    """Narrow this session's lists to a team, or show everything again if `team` is empty."""
    if team and team not in (teams := choices(actor_of(request))):
        raise Invalid(f"There is no team {team[:64]!r} for you to choose. {suggest(team[:64], teams)}")
    request.session[_CHOSEN] = team


def viewer_of(request: HttpRequest) -> Actor:
    """Return the actor for a page that lists or sums up, narrowed to the team that they chose.

    The page then says so, by `viewer_in_use`. A page about one thing, and whatever acts, takes `actor_of`.
    """
    if (viewer := viewer_in_use(request)) is None:
        viewer, team = actor_of(request), request.session.get(_CHOSEN)
        if team and team in choices(viewer) and not _points_elsewhere(request, viewer, team):
            viewer = replace(viewer, narrowed_to=team)
        request.viewer = viewer  # type: ignore[attr-defined]
    return viewer


def viewer_in_use(request: HttpRequest) -> Actor | None:
    """Return what `viewer_of` gave this request's view, if it asked."""
    return getattr(request, "viewer", None)


def _points_elsewhere(request: HttpRequest, actor: Actor, team: str) -> bool:
    named = {name: value for name in POINTING if (value := request.GET.get(name, "").strip())}
    return any(name != "agent" or actor.team_of(value) != team for name, value in named.items())
