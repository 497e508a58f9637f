"""API tokens. Only a hash is stored, so a token is shown once."""

import hashlib
import secrets
from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta
from difflib import get_close_matches

from django.utils import timezone

from people.accounts import find_user
from people.admin_chain import admin_change
from people.models import Token, User, agents_teams, covers_of
from people.roles import Actor, Role, effective, group_name, parse_roles
from people.sql import Row, Selected, Statement
from sayso.exceptions import Invalid, NotFound
from sayso.options import NAME

_PREFIX_LENGTH = 14
_MAX_DAYS = 3650
_LAST_USED_PRECISION = timedelta(minutes=1)

_TOKEN = Selected(Token, "token", only=["prefix", "roles", "agents", "team", "expires_at", "last_used_at"])
_USER = Selected(User, "holder", only=["username", "roles"])
# Every request to the API begins with this. It has a row for each of the holder's groups.
_LIVE = f"""
    SELECT {_TOKEN}, {_USER}, EXISTS (SELECT 1 FROM people_agentteam),
        EXISTS (SELECT 1 FROM people_absence WHERE stand_in_id = holder.id AND ended_at IS NULL), joined.name
    FROM people_token token JOIN people_user holder ON holder.id = token.user_id
    LEFT JOIN people_user_groups member ON member.user_id = holder.id
    LEFT JOIN people_group joined ON joined.id = member.group_id
    WHERE token.revoked_at IS NULL AND holder.is_active
"""
_BY_DIGEST, _BY_ID = Statement(f"{_LIVE} AND token.digest = :digest"), Statement(f"{_LIVE} AND token.id = :id")


def unseen_agents(names: Iterable[str], known: Collection[str]) -> dict[str, str | None]:
    """Return the names that are not among the known agents', each with the name that it may be a misspelling of."""
    lowered = {name.lower(): name for name in known}
    near = {name: get_close_matches(name[:100].lower(), lowered, 1, 0.75) for name in names if name not in known}
    return {name: lowered[found[0]] if found else None for name, found in near.items()}


def add_token(
    actor: Actor,
    username: str,
    *,
    roles: Sequence[str] = (),
    agents: Sequence[str] = (),
    team: str = "",
    days: int | None = None,
    note: str = "",
) -> str:
    """Create a token that acts as its user, and return its secret. `roles` and `agents` can only narrow its rights.

    A token with a `team` is for that team's outside agents, and has only the requester role.
    """
    actor.require(Role.ADMIN, "make tokens")
    narrowed = parse_roles(roles) or None
    if team:
        if narrowed not in (None, [Role.REQUESTER]):
            raise Invalid("A token with a team is for outside agents, so the only role that it can have is requester.")
        team, narrowed = group_name(team), [Role.REQUESTER.value]
    reached = sorted({agent.strip() for agent in agents}) or None
    for agent in reached or []:
        if not NAME.fullmatch(agent):
            raise Invalid(f"{agent!r} cannot be the name of an agent.")
    if days is not None and not 1 <= days <= _MAX_DAYS:
        raise Invalid(f"A token can last from 1 to {_MAX_DAYS:,} days, or have no expiry.")
    note = " ".join(note.split())
    if len(note) > 100 or not note.isprintable():
        raise Invalid("A token's note is up to 100 printable characters.")
    terms = {"roles": narrowed, "agents": reached, "note": note, **({"team": team} if team else {})}
    expiry = timezone.now() + timedelta(days=days) if days else None
    secret = f"sayso_{secrets.token_hex(24)}"
    with admin_change(actor) as record:
        user = find_user(username)
        if not user.is_active:
            raise Invalid(f"{user.username} is disabled. Enable them first, on their page or with `sayso user enable`.")
        if extra := sorted(set(narrowed or []) - effective(user.roles)):
            raise Invalid(f"{user.username} does not have the {extra[0]} role, so their token cannot have it.")
        Token.objects.create(
            user=user, digest=digest(secret), prefix=secret[:_PREFIX_LENGTH], expires_at=expiry, **terms
        )
        record("token.added", user.username, token=secret[:_PREFIX_LENGTH], days=days, **terms)
    return secret


def revoke_token(actor: Actor, prefix: str) -> Token:
    """Revoke the token that starts with `prefix`. People may revoke their own, and an admin anyone's."""
    prefix = prefix.strip()[:_PREFIX_LENGTH]
    with admin_change(actor) as record:
        token = Token.objects.filter(prefix=prefix, revoked_at=None).first() if prefix.isprintable() else None
        if token is None or token.user_id != actor.user_id:
            actor.require(Role.ADMIN, "revoke someone else's token")
        if token is None:
            raise NotFound("No live token starts like that. `sayso token list` shows them.")
        token.revoked_at = timezone.now()
        token.save(update_fields=["revoked_at"])
        record("token.revoked", token.user.username, token=token.prefix)
    return token


def authenticate(secret: str) -> Actor | None:
    """Return the actor that a token stands for, or None if it is unknown, expired or revoked, or its user disabled."""
    return _actor(_BY_DIGEST.rows(digest=digest(secret.strip())))


def actor_for(token_id: int) -> Actor | None:
    """Return the actor that a token stands for now, as `authenticate` would given its secret."""
    return _actor(_BY_ID.rows(id=token_id))


def _actor(rows: list[Row]) -> Actor | None:
    if not rows:
        return None
    token, user, now = _TOKEN.read(rows[0]), _USER.read(rows[0], len(_TOKEN)), timezone.now()
    if token.expired:
        return None
    if token.last_used_at is None or now - token.last_used_at > _LAST_USED_PRECISION:  # Or each read would commit.
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    has_teams, has_covers, _ = rows[0][-3:]
    teams = agents_teams() if has_teams else {}
    return Actor(
        name=user.username,
        roles=effective(user.roles) & effective(user.roles if token.roles is None else token.roles),
        groups=frozenset(row[-1] for row in rows if row[-1]),
        user_id=user.pk,
        agents=None if token.agents is None else frozenset(token.agents),
        via=f"token {token.prefix}",
        token_id=token.pk,
        token_team=token.team,
        teams=teams,
        covers=covers_of(user.pk, teams) if has_covers else (),
    )


def digest(secret: str) -> str:
    """Return what is stored of a token. It is long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode("utf-8", "replace")).hexdigest()
