"""Which team each agent belongs to. A team is a group, and it closes the agent to everyone outside it.

An agent's team is a row of its own and no part of its runs, so it covers the earlier ones and outlives the agent's
code. A change of team is a change of rights, and so it is in the admin chain. `Actor` applies the rule.
"""

from people.admin_chain import TEAM_SET, admin_change
from people.models import AgentTeam, Group
from people.roles import Actor


def assign(actor: Actor, agent: str, team: str, *, in_code: bool = False) -> bool:
    """Give an agent to a team, or to none if `team` is empty. Return whether that changed its team.

    The caller checks the right. `in_code` says that the agent's current version names this team.
    """
    with admin_change(actor) as record:
        before = team_of(agent)
        if team:
            AgentTeam.objects.update_or_create(agent=agent, defaults={"team": team, "in_code": in_code})
        else:
            AgentTeam.objects.filter(agent=agent).delete()
        if team != before:
            record(TEAM_SET, agent, team=team, before=before)
    return team != before


def team_of(agent: str) -> str:
    """Return an agent's team as it is stored now, or an empty string."""
    return AgentTeam.objects.filter(agent=agent).values_list("team", flat=True).first() or ""


def without_group() -> dict[str, list[str]]:
    """Return each team that names no group, with its agents. Only admins and auditors see those agents' runs."""
    found: dict[str, list[str]] = {}
    for row in AgentTeam.objects.exclude(team__in=Group.objects.values("name")).order_by("team", "agent"):
        found.setdefault(row.team, []).append(row.agent)
    return found
