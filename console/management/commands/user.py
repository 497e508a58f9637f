"""`sayso user`."""

import getpass
import secrets
import sys
from typing import Any

from django.core.management import CommandParser

from console.management import base
from people import accounts
from people.models import User
from people.roles import COMMAND_LINE, Role
from people.signin import passkeys, totp
from sayso.exceptions import Invalid


class Command(base.Command):
    help = "Add, change, disable and list people."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="add a person, and any group that is missing")
        change = actions.add_parser("set", help="replace a person's roles and groups")
        password = actions.add_parser("password", help="give a person a new password")
        disable = actions.add_parser("disable", help="end a person's access; their approvals stop counting")
        enable = actions.add_parser("enable", help="let a disabled person sign in again")
        email = actions.add_parser("email", help="change a person's email address")
        sign_out = actions.add_parser("sign-out", help="end a person's sessions in every browser")
        reset_totp = actions.add_parser("reset-totp", help="remove a lost authenticator app")
        reset_passkeys = actions.add_parser("reset-passkeys", help="remove a person's passkeys and end their sessions")
        actions.add_parser("list", help="list everyone")
        for each in (add, change, password, disable, enable, email, sign_out, reset_totp, reset_passkeys):
            each.add_argument("name")
        for each in (add, change):
            each.add_argument("--role", action="append", default=[], help=f"may be repeated: {', '.join(Role)}")
            each.add_argument("--group", action="append", default=[], help="may be repeated")
        for each in (add, password):
            each.add_argument("--password-stdin", action="store_true", help="read the password from standard input")
        add.add_argument("--email", default="")
        email.add_argument("address", help="empty for none")
        sign_out.set_defaults(action="sign_out")
        reset_totp.set_defaults(action="reset_totp")
        reset_passkeys.set_defaults(action="reset_passkeys")

    def do_add(self, name: str, role: list[str], group: list[str], email: str, **options: Any) -> None:
        password, generated = _password(options["password_stdin"])
        user = accounts.add_user(COMMAND_LINE, name, roles=role, groups=group, email=email, password=password)
        self.say(f"Added {_describe(user)}." + (f"\nPassword: {password}" if generated else ""))

    def do_set(self, name: str, role: list[str], group: list[str], **options: Any) -> None:
        self.say(f"Now {_describe(accounts.set_user(COMMAND_LINE, name, roles=role, groups=group))}.")

    def do_password(self, name: str, **options: Any) -> None:
        password, generated = _password(options["password_stdin"])
        user = accounts.set_password(COMMAND_LINE, name, password)
        self.say(f"Changed the password of {user.username}." + (f"\nPassword: {password}" if generated else ""))

    def do_disable(self, name: str, **options: Any) -> None:
        self.say(f"Disabled {accounts.set_active(COMMAND_LINE, name, active=False).username}.")

    def do_enable(self, name: str, **options: Any) -> None:
        self.say(f"Enabled {accounts.set_active(COMMAND_LINE, name, active=True).username}.")

    def do_email(self, name: str, address: str, **options: Any) -> None:
        user = accounts.set_email(COMMAND_LINE, name, address)
        self.say(f"The email address of {user.username} is now {user.email or 'empty'}.")

    def do_sign_out(self, name: str, **options: Any) -> None:
        accounts.end_sessions(COMMAND_LINE, name)
        self.say(f"Signed {accounts.find_user(name).username} out everywhere.")

    def do_reset_totp(self, name: str, **options: Any) -> None:
        self.say(f"Removed the authenticator app of {totp.remove(COMMAND_LINE, name).username}.")

    def do_reset_passkeys(self, name: str, **options: Any) -> None:
        self.say(f"Removed the passkeys of {passkeys.reset(COMMAND_LINE, name).username}, and signed them out.")

    def do_list(self, **options: Any) -> None:
        users = User.objects.order_by("username").prefetch_related("groups")
        rows = [
            (u.username, ", ".join(u.roles), ", ".join(sorted(u.as_actor().groups)), "" if u.is_active else "disabled")
            for u in users
        ]
        self.table(("NAME", "ROLES", "GROUPS", ""), rows)


def _describe(user: User) -> str:
    groups = ", ".join(sorted(user.as_actor().groups)) or "none"
    return f"{user.username} (roles: {', '.join(user.roles) or 'none'}; groups: {groups})"


def _password(from_stdin: bool) -> tuple[str, bool]:
    """Return the password, and whether it was made up here and so must be shown."""
    if from_stdin:
        try:
            return sys.stdin.buffer.readline(1024).decode("utf-8-sig").strip(), False
        except UnicodeDecodeError:
            raise Invalid("The password on standard input is not UTF-8 text.") from None
    typed = getpass.getpass("Password (leave empty for a random one): ") if sys.stdin.isatty() else ""
    if typed and typed != getpass.getpass("Again: "):
        raise Invalid("The two passwords differ.")
    return typed or secrets.token_urlsafe(12), not typed
