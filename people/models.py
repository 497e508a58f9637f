"""People, their tokens, the installation's own keys, and the chain of admins' changes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any, ClassVar, cast
from zoneinfo import ZoneInfo

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone
from django.utils.functional import SimpleLazyObject

from people.roles import COMMAND_LINE, Actor, Cover, Role, effective


class Group(models.Model):
    name = models.CharField(max_length=64, unique=True)

    def __str__(self) -> str:
        return self.name


class AgentTeam(models.Model):
    """The team that an agent belongs to. Only `people.teams` changes it."""

    agent = models.CharField(primary_key=True, max_length=64)
    team = models.CharField(max_length=64, help_text="The name of a group, which may not exist.")
    in_code = models.BooleanField(default=False, help_text="The agent's current version names it.")

    def __str__(self) -> str:
        return f"{self.agent} of {self.team}"


HAS_TEAMS = models.Exists(AgentTeam.objects.all())
"""For the query that reads a person, so that an installation with no teams needs no other."""


def agents_teams() -> Mapping[str, str]:
    """Return the team of every agent that has one. They are read when they are first needed."""
    return cast(Mapping[str, str], SimpleLazyObject(lambda: dict(AgentTeam.objects.values_list("agent", "team"))))


class RolesField(models.JSONField):
    """A list of roles, stored so that a process of release 0.1.0 takes an auditor for a viewer.

    Such a process fails on a name that it does not know, even in someone else's row, and reads only the keys of an
    object. So a list that has `auditor` is stored as an object, whose keys are the roles as 0.1.0 should see them.
    """

    def get_prep_value(self, value: Any) -> Any:
        if isinstance(value, list) and Role.AUDITOR in value:
            value = dict.fromkeys((Role.VIEWER if name == Role.AUDITOR else name for name in value), value)
        return super().get_prep_value(value)

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        stored = super().from_db_value(value, expression, connection)
        return next(iter(stored.values())) if isinstance(stored, dict) else stored

    def deconstruct(self) -> Any:
        name, _, args, options = super().deconstruct()
        return name, "django.db.models.JSONField", args, options  # The column is the same.


class Users(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(username=(username or "").strip().lower())

    def create_superuser(self, username: str, password: str | None = None, **fields: Any) -> "User":
        """Add an admin for `manage.py createsuperuser`, and record that like any other new user."""
        from people.accounts import add_user

        return add_user(COMMAND_LINE, username, roles=[Role.ADMIN], email=fields.get("email", ""), password=password)


class User(AbstractBaseUser):
    """A person. None is ever renamed or deleted, so that a name in the journal means one person for good."""

    username = models.CharField(max_length=150, unique=True)
    email = models.EmailField(blank=True)
    is_active = models.BooleanField(default=True)
    roles = RolesField(default=list)
    groups = models.ManyToManyField(Group, related_name="members", blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    sign_outs = models.IntegerField(default=0, help_text="Raising it ends all their sessions and unused links.")
    sso_issuer = models.TextField(default="", help_text="The provider at which they are `sso_subject`.")
    sso_subject = models.CharField(max_length=255, default="")

    USERNAME_FIELD = "username"
    EMAIL_FIELD = "email"
    objects: ClassVar[Users] = Users()

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["sso_issuer", "sso_subject"], condition=~models.Q(sso_subject=""), name="one_user_an_identity"
            ),
        )

    def get_session_auth_hash(self) -> str:
        return f"{super().get_session_auth_hash()}:{self.sign_outs}"

    @property
    def has_authenticator(self) -> bool:
        return hasattr(self, "authenticator")

    def as_actor(self, teams: Mapping[str, str] | None = None, groups: frozenset[str] | None = None) -> Actor:
        """Return the person with the rights that they hold now. Several people can share one `agents_teams()`."""
        if teams is None:
            teams = agents_teams() if getattr(self, "has_teams", True) else {}
        return Actor(
            name=self.username,
            roles=effective(self.roles if self.is_active else []),
            groups=frozenset(group.name for group in self.groups.all()) if groups is None else groups,
            user_id=self.pk,
            teams=teams,
            covers=covers_of(self.pk, teams) if getattr(self, "stands_in", True) else (),
        )


class Absences(models.QuerySet["Absence"]):
    def open(self) -> "Absences":
        """Keep those whose end is not on record. Some have yet to begin, and some may have just run out."""
        return self.filter(ended_at=None)

    def in_force(self, now: datetime) -> "Absences":
        return self.open().filter(since__lte=now, until__gt=now)


class Absence(models.Model):
    """A time in which a stand-in decides for someone. Only `approvals.absences.changing` changes it."""

    user = models.ForeignKey(User, models.PROTECT, related_name="absences")
    stand_in = models.ForeignKey(User, models.PROTECT, related_name="+")
    since = models.DateTimeField()
    until = models.DateTimeField(help_text="The first moment at which it is over.")
    time_zone = models.CharField(max_length=64, help_text="In which its days were given, and are shown.")
    seq = models.IntegerField(help_text="The event of the admin chain that last set it.")
    has_begun = models.BooleanField(help_text="Its beginning is on record. Rights go by the clock, and not by this.")
    ended_at = models.DateTimeField(null=True)
    is_withdrawn = models.BooleanField(default=False, help_text="An admin ended it, which voids the stand-in's votes.")

    objects = Absences.as_manager()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["user"], condition=models.Q(ended_at=None), name="one_absence"),)

    def __str__(self) -> str:
        return f"absence {self.pk} of user {self.user_id}"

    @property
    def first_day(self) -> date:
        return self.since.astimezone(ZoneInfo(self.time_zone)).date()

    @property
    def last_day(self) -> date:
        return (self.until - timedelta(microseconds=1)).astimezone(ZoneInfo(self.time_zone)).date()

    @property
    def period(self) -> str:
        """Its beginning and its end in words, with the time zone."""
        zone = ZoneInfo(self.time_zone)
        last, end = self.last_day, f"{self.until.astimezone(zone):%H:%M}"
        until = f"{'the end of' if end == '00:00' else f'{end} on'} {last:%a} {last.day} {last:%b %Y}"
        first, start = self.first_day, f"{self.since.astimezone(zone):%H:%M}"
        since = f"from {'' if start == '00:00' else f'{start} on '}{first:%a} {first.day} {first:%b %Y} "
        return f"{'' if self.has_begun else since}until {until} ({self.time_zone.replace('_', ' ')} time)"


def stands_in(user: str = "pk") -> models.Exists:
    """Return an annotation for the query that reads a person, so that one who covers nobody needs no other."""
    return models.Exists(Absence.objects.open().filter(stand_in=models.OuterRef(user)))


def covers_of(user_id: int, teams: Mapping[str, str]) -> Sequence[Cover]:
    """Return the open absences that a person covers, by the absent people's names. They are read when first needed."""

    def read() -> list[Cover]:
        rows = Absence.objects.open().filter(stand_in=user_id).select_related("user").order_by("user__username")
        return [
            Cover(row.pk, as_absent(row.user.as_actor(teams)), row.since, row.until)
            for row in rows.prefetch_related("user__groups")
        ]

    return cast(Sequence[Cover], SimpleLazyObject(read))


def as_absent(person: Actor) -> Actor:
    """Return as much of a person's rights as their stand-in may use."""
    return replace(person, roles=person.roles & {Role.APPROVER}, covers=())


class Authenticator(models.Model):
    """A person's TOTP app."""

    user = models.OneToOneField(User, models.PROTECT, primary_key=True)
    sealed_secret = models.BinaryField()
    last_period = models.BigIntegerField(help_text="Of the last code accepted, so that none works twice.")
    recovery_codes = models.JSONField(help_text="Keyed hashes of the unused ones.")

    def __str__(self) -> str:
        return f"the authenticator of user {self.user_id}"


class Passkey(models.Model):
    """The public half of a person's WebAuthn credential. Only `people.signin.passkeys` changes it."""

    user = models.ForeignKey(User, models.PROTECT, related_name="passkeys")
    name = models.CharField(max_length=60)
    rp_id = models.CharField(max_length=255, help_text="The host name that it was made for, and works at.")
    credential_id = models.CharField(max_length=1364, unique=True, help_text="In base64url.")
    public_key = models.TextField(help_text="A COSE key, in base64url.")
    sign_count = models.BigIntegerField(help_text="The last that its device reported.")
    is_synced = models.BooleanField(help_text="Its keeper may copy it to the person's other devices.")
    is_announced = models.BooleanField(default=False, help_text="Its owner has been told of it on signing in.")
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ("id",)

    def __str__(self) -> str:
        return f"passkey {self.pk} of user {self.user_id}"


class Attempts(models.Model):
    """How often something was tried, in a window that ends at `until`."""

    key = models.CharField(max_length=32, primary_key=True, help_text="A keyed hash, since a name may be a password.")
    count = models.IntegerField(default=0)
    until = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key


class FailedSignIns(models.Model):
    """A tally of the failed sign-ins under one name that are not yet recorded in the admin chain."""

    subject = models.CharField(max_length=150, primary_key=True)
    reasons = models.JSONField(default=dict, help_text="How many failed for each.")
    addresses = models.JSONField(default=list, help_text="The first few.")
    since = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.subject


class Submission(models.Model):
    """A form that has been sent, so that a copy of it does not act again."""

    key = models.CharField(max_length=64, primary_key=True, help_text="A keyed hash of its token, address and fields.")
    sent_at = models.DateTimeField(db_index=True)
    finished = models.BooleanField(default=False)
    answer = models.BinaryField(null=True, help_text="The encrypted response, for a few minutes.")
    erased = models.BooleanField(default=False, help_text="A conversation has been erased since it was sent.")

    def __str__(self) -> str:
        return self.key


class Tokens(models.QuerySet["Token"]):
    def live(self) -> "Tokens":
        return self.filter(revoked_at=None, user__is_active=True).exclude(expires_at__lte=timezone.now())


class Token(models.Model):
    """An API token. Only its hash is stored."""

    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True)
    prefix = models.CharField(max_length=16, unique=True, help_text="Its first characters, which name it in records.")
    roles = RolesField(null=True, help_text="The most that it may do; null for whatever its user may.")
    agents = models.JSONField(null=True, help_text="The only agents that it reaches; null for all.")
    team = models.CharField(max_length=64, default="", db_default="", help_text="Of the outside agents that use it.")
    created_at = models.DateTimeField(auto_now_add=True)
    note = models.CharField(max_length=100, default="", help_text="What it is for.")
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True, help_text="To the minute.")
    revoked_at = models.DateTimeField(null=True)

    objects = Tokens.as_manager()

    def __str__(self) -> str:
        return self.prefix

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class Installation(models.Model):
    """The one row that holds the permanent keys and the head of the admin chain."""

    wrapped_secrets = models.BinaryField()
    head_seq = models.IntegerField(default=0)
    head_hash = models.BinaryField(default=bytes)
    head_mac = models.BinaryField(default=bytes)
    authority = models.BinaryField(default=bytes, help_text="The hash of the latest event that changed any rights.")

    class Meta:
        constraints = (models.CheckConstraint(condition=models.Q(id=1), name="one_installation"),)

    def __str__(self) -> str:
        return "this installation"


class VerifyJob(models.Model):
    """One verification of the record that someone asked for. `approvals.audit.verify_jobs` reads and changes it."""

    id = models.CharField(primary_key=True, max_length=20)
    key = models.CharField(max_length=64, null=True, unique=True, help_text="Null once it has ended.")  # noqa: DJ001
    """A keyed hash of who asked for what."""
    due_at = models.DateTimeField(help_text="When a process may take it, which is the end of any other's lease.")
    saves = models.IntegerField(default=0, help_text="Each save compares this, so that only one process goes on.")
    sealed_report = models.BinaryField()
    sealed_seals = models.BinaryField()

    def __str__(self) -> str:
        return self.id


class AdminEvent(models.Model):
    """One change to policies, people, tokens or holds. Append-only."""

    seq = models.IntegerField(primary_key=True)
    version = models.SmallIntegerField()
    at = models.DateTimeField()
    actor = models.CharField(max_length=150)
    type = models.CharField(max_length=40)
    subject = models.CharField(max_length=150)
    payload = models.BinaryField()
    hash = models.BinaryField()

    class Meta:
        indexes = (
            models.Index(fields=["type", "seq"], name="admin_events_by_type"),
            models.Index(fields=["at", "seq"], name="admin_events_by_time"),
        )

    def __str__(self) -> str:
        return f"{self.seq} {self.type}"
