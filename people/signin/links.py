"""Links that work once, for an hour: to sign in, or to choose a password. Nothing of them is stored."""

from typing import Any

from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.urls import reverse

from people.models import User
from people.refusals import Forbidden


class Links(PasswordResetTokenGenerator):
    """A link covers the person's password, address, last sign-in and sign-outs, so a change to any of them ends it."""

    def __init__(self, route: str, advice: str) -> None:
        super().__init__()
        self.route, self.advice, self.key_salt = route, advice, f"people.signin.{route}"

    def path_for(self, user: User) -> str:
        return reverse(self.route, args=[user.pk, self.make_token(user)])

    def holder(self, user_id: int, token: str) -> User:
        """Call it inside the admin change that uses the link, so that of two uses at once only one works."""
        user = User.objects.filter(pk=user_id, is_active=True).first()
        if user is None or not self.check_token(user, token):
            raise Forbidden(f"This link has been used or is more than an hour old. {self.advice}")
        return user

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        return f"{super()._make_hash_value(user, timestamp)} {user.last_login} {user.sign_outs}"


TO_SIGN_IN = Links("sign_in_link", "Sign in with your password.")
TO_RESET = Links("reset_password", "Ask for a new one.")
link_for = TO_SIGN_IN.path_for
