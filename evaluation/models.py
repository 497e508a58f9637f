"""Scores that are kept: those of evaluations, and those of production runs. Neither holds a payload in clear."""

from enum import StrEnum

from django.db import models
from django.db.models import Q
from django.urls import reverse

from runs.models import Run


class Evaluation(models.Model):
    """One agent's share of one `sayso eval`."""

    id = models.CharField(primary_key=True, max_length=20)
    at = models.DateTimeField()
    agent = models.CharField(max_length=64)
    version = models.CharField(max_length=12)
    prompt = models.CharField(max_length=12)
    model = models.CharField(max_length=200)
    case_set = models.CharField(max_length=12)
    recorded = models.BooleanField(help_text="The model's replies came from the cases.")
    repeat = models.IntegerField()
    cases = models.IntegerField()
    passed = models.IntegerField(help_text="The cases that passed every time.")
    scores = models.JSONField()
    p95_seconds = models.FloatField()
    tokens = models.BigIntegerField()
    cost = models.FloatField(null=True)
    sealed_cases = models.BinaryField()

    class Meta:
        indexes = (models.Index(fields=["agent", "id"], name="evaluations_by_agent"),)

    def __str__(self) -> str:
        return self.id

    def get_absolute_url(self) -> str:
        return reverse("evaluation", args=[self.id])


class Recovery(StrEnum):
    FULL = "full"  # It met a fault, and completed as well as the agent usually does.
    PARTIAL = "partial"  # It completed, but degraded or with a score below the usual.


class RunScore(models.Model):
    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="score")
    agent = models.CharField(max_length=64)
    version = models.CharField(max_length=12)
    completed = models.BooleanField()
    accuracy = models.FloatField()
    efficiency = models.FloatField()
    safety = models.FloatField()
    grounding = models.FloatField()
    faults = models.JSONField(default=list, help_text="The kinds of fault that it met.")
    recovery = models.CharField(max_length=8, default="")
    degraded = models.BooleanField(default=False)
    below = models.JSONField(default=dict, help_text="The agent's usual value of each score that it fell short of.")
    reviewed_by = models.CharField(max_length=150, default="")
    reviewed_at = models.DateTimeField(null=True)

    class Meta:
        indexes = (
            models.Index(fields=["agent", "run"], name="scores_by_agent"),
            models.Index(fields=["reviewed_at", "run"], condition=Q(recovery="partial"), name="partial_recoveries"),
        )

    def __str__(self) -> str:
        return self.run_id
