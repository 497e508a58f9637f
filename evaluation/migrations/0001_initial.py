import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Evaluation",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("agent", models.CharField(max_length=64)),
                ("version", models.CharField(max_length=12)),
                ("prompt", models.CharField(max_length=12)),
                ("model", models.CharField(max_length=200)),
                ("case_set", models.CharField(max_length=12)),
                ("recorded", models.BooleanField(help_text="The model's replies came from the cases.")),
                ("repeat", models.IntegerField()),
                ("cases", models.IntegerField()),
                ("passed", models.IntegerField(help_text="The cases that passed every time.")),
                ("scores", models.JSONField()),
                ("p95_seconds", models.FloatField()),
                ("tokens", models.BigIntegerField()),
                ("cost", models.FloatField(null=True)),
                ("sealed_cases", models.BinaryField()),
            ],
            options={
                "indexes": [models.Index(fields=["agent", "id"], name="evaluations_by_agent")],
            },
        ),
        migrations.CreateModel(
            name="RunScore",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="score",
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("agent", models.CharField(max_length=64)),
                ("version", models.CharField(max_length=12)),
                ("completed", models.BooleanField()),
                ("accuracy", models.FloatField()),
                ("efficiency", models.FloatField()),
                ("safety", models.FloatField()),
                ("grounding", models.FloatField()),
                ("faults", models.JSONField(default=list, help_text="The kinds of fault that it met.")),
                ("recovery", models.CharField(default="", max_length=8)),
                ("degraded", models.BooleanField(default=False)),
                (
                    "below",
                    models.JSONField(
                        default=dict, help_text="The agent's usual value of each score that it fell short of."
                    ),
                ),
                ("reviewed_by", models.CharField(default="", max_length=150)),
                ("reviewed_at", models.DateTimeField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["agent", "run"], name="scores_by_agent"),
                    models.Index(
                        condition=models.Q(("recovery", "partial")),
                        fields=["reviewed_at", "run"],
                        name="partial_recoveries",
                    ),
                ],
            },
        ),
    ]
