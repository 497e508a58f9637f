"""Finds the user of a session. Every page and every poll begins with this."""

from typing import Any

from django.contrib.auth.backends import ModelBackend

from people.models import User
from people.prepared import Prepared

_ACTIVE = Prepared(lambda id: User.objects.filter(id=id, is_active=True))


class Backend(ModelBackend):
    def get_user(self, user_id: Any) -> User | None:
        return _ACTIVE.first(user_id)
