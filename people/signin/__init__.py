"""Signing in to the console: passwords, passkeys, authenticator apps, single sign-on and links that work once."""

from django.http import HttpRequest

from people.models import User
from people.roles import Actor
from people.signin.passwords import link_for

__all__ = ["actor_of", "link_for", "user_of"]


def user_of(request: HttpRequest) -> User:
    """Return the signed-in user of a page request."""
    assert isinstance(request.user, User)
    return request.user


def actor_of(request: HttpRequest) -> Actor:
    """Return the actor behind a page request or an API request."""
    if not hasattr(request, "auth"):
        user = user_of(request)
        request.auth = user.as_actor(groups=getattr(user, "groups_when_read", None))  # type: ignore[attr-defined]
    actor: Actor = request.auth  # type: ignore[attr-defined]
    return actor
