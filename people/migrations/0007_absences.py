"""Stores absences."""

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0006_passkeys"),
    ]

    operations = [
        migrations.CreateModel(
            name="Absence",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("since", models.DateTimeField()),
                ("until", models.DateTimeField(help_text="The first moment at which it is over.")),
                (
                    "time_zone",
                    models.CharField(help_text="In which its days were given, and are shown.", max_length=64),
                ),
                ("seq", models.IntegerField(help_text="The event of the admin chain that last set it.")),
                (
                    "has_begun",
                    models.BooleanField(
                        help_text="Its beginning is on record. Rights go by the clock, and not by this."
                    ),
                ),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "is_withdrawn",
                    models.BooleanField(
                        default=False, help_text="An admin ended it, which voids the stand-in's votes."
                    ),
                ),
                (
                    "stand_in",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="absences",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("ended_at", None)), fields=("user",), name="one_absence"
                    )
                ],
            },
        ),
    ]
