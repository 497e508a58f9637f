"""The authentication backend. Every stored session names it by its dotted path, so moving it signs everyone out."""

from django.contrib.auth.backends import ModelBackend

from people.models import User
from people.sql import Selected, Statement

_USER = Selected(User, "person")
# A row for each of their groups.
_SIGNED_IN = Statement(f"""
    SELECT {_USER}, EXISTS (SELECT 1 FROM people_agentteam),
        EXISTS (SELECT 1 FROM people_absence WHERE stand_in_id = person.id AND ended_at IS NULL), people_group.name
    FROM people_user person
    LEFT JOIN people_user_groups membership ON membership.user_id = person.id
    LEFT JOIN people_group ON people_group.id = membership.group_id
    WHERE person.id = :id AND person.is_active
""")


class Backend(ModelBackend):
    """Django's own backend, under the name that sessions were stored with."""

    def get_user(self, user_id: int) -> User | None:
        """Return a session's user, and learn in the same query their groups, and whether there are teams or covers."""
        if not (rows := _SIGNED_IN.rows(id=user_id)):
            return None
        user, (has_teams, stands_in, _) = _USER.read(rows[0]), rows[0][len(_USER) :]
        groups = frozenset(row[-1] for row in rows if row[-1])
        vars(user).update(has_teams=has_teams, stands_in=stands_in, groups_when_read=groups)
        return user
