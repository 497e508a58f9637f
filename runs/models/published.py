"""What workers say about themselves and their code, so that other processes need not import it."""

import json
from datetime import datetime
from typing import Any

from django.db import models


class PublishedAgentManager(models.Manager["PublishedAgent"]):
    def hosted(self) -> "models.QuerySet[PublishedAgent]":
        """Return the agents that Sayso's workers run."""
        return self.exclude(kind="outside")


class PublishedAgent(models.Model):
    """An agent as a worker last reported it."""

    name = models.CharField(primary_key=True, max_length=64)
    kind = models.CharField(max_length=12, help_text="model, workflow or outside.")
    version = models.CharField(max_length=12)
    description = models.TextField(default="")
    model = models.CharField(max_length=200, default="")
    owner = models.CharField(max_length=64, default="")
    tools = models.JSONField(default=list)
    budget = models.JSONField(default=dict)
    input_schema = models.JSONField(null=True)
    seen_at = models.DateTimeField(auto_now=True, help_text="When a worker last published it.")

    objects = PublishedAgentManager()

    def __str__(self) -> str:
        return self.name

    @property
    def is_hosted(self) -> bool:
        """Whether Sayso's workers run it. Any other agent runs elsewhere, and only asks about its calls."""
        return self.kind != "outside"


class AgentVersion(models.Model):
    """What one version of an agent was made of."""

    agent = models.CharField(max_length=64)
    version = models.CharField(max_length=12)
    text = models.TextField(help_text="Its instructions, or a workflow's source.")
    models_used = models.JSONField(default=list, help_text="Its model, and then the fallback.")
    tools = models.JSONField(default=list)
    first_seen_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["agent", "version"], name="one_row_per_version"),)

    def __str__(self) -> str:
        return f"{self.agent} {self.version}"


class PublishedTool(models.Model):
    """A tool as a worker, or an outside agent, last reported it."""

    name = models.CharField(primary_key=True, max_length=64)
    description = models.TextField(default="")
    effect = models.CharField(max_length=12)
    reversible = models.BooleanField(default=False)
    untrusted = models.BooleanField(default=False)
    secret = models.JSONField(null=True, help_text="The names of its secret arguments.")
    read_since = models.DateTimeField(null=True, help_text="When it became a read, if it was once a write.")
    result_schema = models.JSONField(null=True, help_text="Of its return annotation, if it has one.")
    outside = models.BooleanField(default=False, help_text="Only an outside agent has declared it.")
    schema_json = models.TextField(help_text="Text, because jsonb would reorder the arguments.")

    def __str__(self) -> str:
        return self.name

    @property
    def schema(self) -> dict[str, Any]:
        return dict(json.loads(self.schema_json))


class Listing(models.Model):
    """What an application last listed as its tools, for workers that start while it is down."""

    application = models.CharField(primary_key=True, max_length=32, help_text="A keyed hash of its URL.")
    body = models.BinaryField()
    mac = models.BinaryField(help_text="Over the URL and the body.")

    def __str__(self) -> str:
        return self.application


class WorkerManager(models.Manager["Worker"]):
    def alive(self, now: datetime) -> "models.QuerySet[Worker]":
        """Return the workers that have reported within their lease, and have not been seen to die."""
        return self.filter(alive_until__gt=now, gone_at=None)


class Worker(models.Model):
    """A worker process, for as long as it reports."""

    name = models.CharField(primary_key=True, max_length=150)
    agents = models.JSONField(default=list)
    versions = models.JSONField(db_default={}, help_text="For each agent, its `version` and this worker's `duty`.")
    alive_until = models.DateTimeField()
    lifeline = models.BigIntegerField(null=True, help_text="The lock that it holds while it lives.")
    lifeline_place = models.TextField(db_default="", help_text="Where it holds that lock; empty if it does not.")
    gone_at = models.DateTimeField(null=True, help_text="When that lock was found free. A heartbeat clears it.")
    problem = models.TextField(db_default="", help_text="Why its tools may not be what its applications have now.")

    objects = WorkerManager()

    def __str__(self) -> str:
        return self.name

    @property
    def lost_at(self) -> datetime:
        """When it was lost, or will be if it does not report again."""
        return min(self.gone_at or self.alive_until, self.alive_until)

    def is_alive(self, now: datetime) -> bool:
        return self.gone_at is None and self.alive_until > now

    @property
    def reports(self) -> list[tuple[str, dict[str, str]]]:
        """Each of its agents, with what `versions` says of it."""
        return [(agent, self.versions.get(agent, {})) for agent in self.agents]


def known_agents() -> list[str]:
    """Return the names of all the agents that Sayso has seen, hosted or outside."""
    return list(PublishedAgent.objects.values_list("name", flat=True))
