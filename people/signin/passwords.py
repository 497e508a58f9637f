"""Checks a password, and replaces a forgotten one through a link that works once."""

import logging
import threading
from typing import Any

from django.conf import settings
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.core.mail import EmailMessage, get_connection
from django.urls import reverse

from people import accounts
from people.admin_chain import admin_change
from people.models import User
from people.roles import Actor, Role
from people.signin import throttling
from people.signin.throttling import AttemptLimit
from sayso.exceptions import Conflict, Forbidden, Invalid

log = logging.getLogger(__name__)


class OneTimeLinks(PasswordResetTokenGenerator):
    """Links that work once, for an hour: to sign in, or to choose a password. Nothing of them is stored.

    A link's signature covers the person's password, address, last sign-in and sign-outs, so a change to any of them
    ends it.
    """

    def __init__(self, route: str, advice: str) -> None:
        super().__init__()
        self.route, self.advice, self.key_salt = route, advice, f"people.signin.{route}"

    def path_for(self, user: User) -> str:
        return reverse(self.route, args=[user.pk, self.make_token(user)])

    def user_for(self, user_id: int, token: str) -> User:
        """Return the user whom a link is for, or raise `Forbidden`.

        Call it inside the admin change that uses the link, so that of two uses at once only one works.
        """
        user = User.objects.filter(pk=user_id, is_active=True).first()
        if user is None or not self.check_token(user, token):
            raise Forbidden(f"This link has been used or is more than an hour old. {self.advice}")
        return user

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        return f"{super()._make_hash_value(user, timestamp)} {user.last_login} {user.sign_outs}"


SIGN_IN_LINKS = OneTimeLinks("sign_in_link", "Sign in with your password.")
RESET_LINKS = OneTimeLinks("reset_password", "Ask for a new one.")
link_for = SIGN_IN_LINKS.path_for


_MAIL = """Someone asked to reset the password of {name} on Sayso. To choose a new one, open this link within an hour:

{link}

If it was not you, ignore this message. Your password has not changed.
"""


def check(name: str, password: str, address: str) -> User:
    """Return the user with this name and password, or raise `Invalid` or `Throttled`.

    A name that nobody has gets the same answer, the same limits and the same work as a wrong password.
    """
    user = accounts.user_named(name)
    per_address = AttemptLimit(("passwords from", throttling.network(address)), 50, minutes=5)
    with throttling.limit_guesses(*_limits(name, address), per_address):
        if user is None or not user.has_usable_password():
            User().set_password(password)
        elif user.check_password(password):
            return user
        throttling.count_failure(user, "wrong password" if user else "no such user", address)
        raise Invalid("The username or the password is wrong.")


def confirm(user: User, password: str, address: str) -> None:
    """Check a signed-in user's password before they change how they sign in, in case someone found the browser open."""
    try:
        check(user.username, password, address)
    except Invalid:
        raise Invalid("That is not your current password.") from None


def reset_path(actor: Actor, name: str) -> str:
    """Return the path of a password reset link, for an admin to hand over."""
    actor.require(Role.ADMIN, "reset a password")
    with admin_change(actor) as record:
        user = accounts.find_user(name)
        if not user.is_active:
            raise Conflict(f"{user.username} is disabled. Enable them first.")
        if user.sso_subject:
            raise Conflict(f"{user.username} signs in through the provider. Clear their subject to give a password.")
        record("user.reset_link_made", user.username)
    return RESET_LINKS.path_for(user)


def reset(user_id: int, token: str, password: str, address: str) -> User:
    """Set the password of the user whom a reset link is for."""
    actor = RESET_LINKS.user_for(user_id, token).as_actor()
    with admin_change(actor) as record:
        user = accounts.set_password(actor, RESET_LINKS.user_for(user_id, token).username, password)
        accounts.access_reset.send(User, user=user, record=record, reason="password reset")
    throttling.reset(*_limits(user.username, address))
    return user


def can_mail() -> bool:
    """Check whether reset links can be mailed.

    That takes a public URL, since a link is never built from the request's Host header, which a stranger chooses.
    """
    return bool(settings.EMAIL_HOST and settings.SAYSO_PUBLIC_URL)


def mail_reset_link(name_or_email: str, address: str) -> None:
    """Mail a reset link in the background. Neither the answer nor its timing tells whether there is such a person."""
    typed = name_or_email.strip().lower()
    per_address = AttemptLimit(("resets from", throttling.network(address)), 20, minutes=15)
    throttling.count_attempt(AttemptLimit(("resets of", typed), 3, minutes=15), per_address, of="requests for a link")
    mailable = User.objects.filter(is_active=True, sso_subject="").exclude(email="")
    mails = []
    for user in mailable.filter(username=typed) | mailable.filter(email__iexact=typed):
        body = _MAIL.format(name=user.username, link=settings.SAYSO_PUBLIC_URL + RESET_LINKS.path_for(user))
        mails.append(EmailMessage("[Sayso] Reset your password", body, to=[user.email]))
    send_later(mails)


def send_later(mails: list[EmailMessage]) -> None:
    """Send mail about someone's account in the background."""
    threading.Thread(target=_send, args=[mails], name="sayso-reset-mail", daemon=True).start()


def _send(mails: list[EmailMessage]) -> None:
    try:
        get_connection(settings.SAYSO_MAIL_BACKEND, timeout=20).send_messages(mails)
    except OSError as error:
        log.warning(
            "A message about someone's account could not be mailed (%s). Check SAYSO_SMTP_URL.", type(error).__name__
        )


def _limits(name: str, address: str) -> tuple[AttemptLimit, AttemptLimit]:
    """Return the limits on guessing a person's password, from this address and from anywhere.

    A stranger at one address can never reach the second, and so cannot lock a person out.
    """
    name = User.normalize_username(name).strip().lower()
    return (
        AttemptLimit(("passwords of", name, throttling.network(address)), 5, minutes=5),
        AttemptLimit(("passwords of", name), 30, minutes=15),
    )
