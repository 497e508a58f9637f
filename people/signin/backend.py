"""The authentication backend. Every stored session names it by its dotted path, so moving it signs everyone out."""

from django.contrib.auth.backends import ModelBackend

from people.models import HAS_TEAMS, User


class Backend(ModelBackend):
    """Django's own backend, under the name that sessions were stored with."""

    def get_user(self, user_id: int) -> User | None:
        """Return a session's user, and learn in the same query whether any agent has a team."""
        return User.objects.annotate(has_teams=HAS_TEAMS).filter(pk=user_id, is_active=True).first()
