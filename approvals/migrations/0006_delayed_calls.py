"""Lists the calls that wait out a delay."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0005_grants"),
        ("runs", "0011_chat_tokens"),
    ]

    operations = [
        migrations.CreateModel(
            name="DelayedCall",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("seq", models.IntegerField()),
                ("step", models.IntegerField()),
                ("tool", models.CharField(max_length=64)),
                ("until", models.DateTimeField()),
                (
                    "approval",
                    models.ForeignKey(
                        help_text="That cleared it.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.approval",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.run"),
                ),
            ],
        ),
    ]
