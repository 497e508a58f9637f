"""Adds grants and their ledger."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0004_batches"),
    ]

    operations = [
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "approval",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="grant",
                        serialize=False,
                        to="approvals.approval",
                    ),
                ),
                (
                    "seq",
                    models.IntegerField(help_text="The decision that gave it, in the journal of the approval's run."),
                ),
                ("conversation", models.CharField(db_index=True, max_length=20)),
                ("expires_at", models.DateTimeField(db_index=True)),
                ("revoked_by", models.CharField(default="", max_length=150)),
                (
                    "ended_at",
                    models.DateTimeField(help_text="When it was revoked, or else outsiders' text was read.", null=True),
                ),
            ],
        ),
        migrations.CreateModel(
            name="GrantUse",
            fields=[
                (
                    "operation",
                    models.CharField(
                        help_text="The call's operation key.", max_length=200, primary_key=True, serialize=False
                    ),
                ),
                (
                    "sealed",
                    models.BinaryField(
                        help_text="Its amounts, encrypted with the key of the run in which the grant was given."
                    ),
                ),
                (
                    "grant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="uses", to="approvals.grant"
                    ),
                ),
            ],
        ),
    ]
