"""The authentication backend. Every stored session names it by its dotted path, so moving it signs everyone out."""

from django.contrib.auth.backends import ModelBackend

from people.models import HAS_TEAMS, User, stands_in


class Backend(ModelBackend):
    """Django's own backend, under the name that sessions were stored with."""

    def get_user(self, user_id: int) -> User | None:
        """Return a session's user, and learn in the same query whether there are teams, or absences that they cover."""
        users = User.objects.annotate(has_teams=HAS_TEAMS, stands_in=stands_in())
        return users.filter(pk=user_id, is_active=True).first()
