"""People, their tokens, the installation's own keys, and the chain of admins' changes."""

from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models

from people.roles import COMMAND_LINE, Actor, Role, effective


class Group(models.Model):
    name = models.CharField(max_length=64, unique=True)

    def __str__(self) -> str:
        return self.name


class Users(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(username=(username or "").strip().lower())

    def create_superuser(self, username: str, password: str | None = None, **fields: Any) -> "User":
        """Makes `manage.py createsuperuser` add an admin, on the record like any other."""
        from people.accounts import add_user

        return add_user(COMMAND_LINE, username, roles=[Role.ADMIN], email=fields.get("email", ""), password=password)


class User(AbstractBaseUser):
    """Never renamed or deleted, so that a name in the journal means one person for good."""

    username = models.CharField(max_length=150, unique=True)
    email = models.EmailField(blank=True)
    is_active = models.BooleanField(default=True)
    roles = models.JSONField(default=list)
    groups = models.ManyToManyField(Group, related_name="members", blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    USERNAME_FIELD = "username"
    EMAIL_FIELD = "email"
    objects: ClassVar[Users] = Users()

    def as_actor(self) -> Actor:
        return Actor(
            name=self.username,
            roles=effective(self.roles if self.is_active else []),
            groups=frozenset(group.name for group in self.groups.all()),
            user_id=self.pk,
        )


class Token(models.Model):
    user = models.ForeignKey(User, models.PROTECT, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True)
    prefix = models.CharField(max_length=16, unique=True, help_text="Its first characters, which name it in records.")
    roles = models.JSONField(null=True, help_text="The most that it may do; null for whatever its user may.")
    agents = models.JSONField(null=True, help_text="The only agents that it reaches; null for all.")
    created_at = models.DateTimeField(auto_now_add=True)
    revoked_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.prefix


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
