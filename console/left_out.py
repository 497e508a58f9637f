"""Finds what was set up to follow every agent, and has lost sight of those that have a team."""

from datetime import timedelta

from django.utils import timezone

from approvals.models import ALL_TEAMS, Destination
from approvals.notifications import destinations
from approvals.notifications.outbox import Topic, takes
from people.admin_chain import TEAM_SET
from people.models import AdminEvent, Token, agents_teams
from people.roles import Role, effective

_NEWS_FOR = timedelta(days=7)
_SCRAPED_WITHIN = timedelta(hours=1)


def is_news() -> bool:
    """Check whether an agent's team changed lately. After that, what still leaves it out may well be meant to."""
    return AdminEvent.objects.filter(type=TEAM_SET, at__gt=timezone.now() - _NEWS_FOR).exists()


def warnings() -> list[tuple[str, str]]:
    """Return what has lost sight of which teams, each with what to do about it."""
    if not (teams := set(agents_teams().values())):
        return []
    found = [
        (
            f"{each.title} was for everything, and hears nothing of {_named(unheard)}.",
            "Choose its team under Notifications, or add one for each team.",
        )
        for each, unheard in _destinations(teams)
    ]
    return found + [
        (
            f"The token {token.prefix} of {token.user.username} gets no metrics or runs of {_named(teams)}.",
            f"If it should, put {token.user.username} in the groups.",
        )
        for token in _scrapers(teams)
    ]


def _destinations(teams: set[str]) -> list[tuple[Destination, set[str]]]:
    """Return each destination for everything, with the teams that have none of its kind in its place."""
    shared = [
        each
        for each in destinations.enabled().exclude(audience__startswith="user:").order_by("id")
        if any(takes(each, topic) for topic in Topic if topic is not Topic.SEALED)
    ]
    found = []
    for each in (each for each in shared if not each.audience):
        others = {other.audience for other in shared if other.channel == each.channel}
        if unheard := {team for team in teams if others.isdisjoint({ALL_TEAMS, f"team:{team}", f"group:{team}"})}:
            found.append((each, unheard))
    return found


def _scrapers(teams: set[str]) -> list[Token]:
    """Return the tokens in use that only view, as Prometheus's does, and whose user is in no team."""
    in_use = Token.objects.live().filter(last_used_at__gt=timezone.now() - _SCRAPED_WITHIN).select_related("user")
    return [
        token
        for token in in_use.exclude(user__groups__name__in=teams).order_by("id")
        if token.agents is None and effective(token.roles or token.user.roles) == {Role.VIEWER}
    ]


def _named(teams: set[str]) -> str:
    return f"the {'team' if len(teams) == 1 else 'teams'} {', '.join(sorted(teams))}"
