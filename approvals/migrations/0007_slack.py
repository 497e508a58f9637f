"""Links people to their Slack accounts, and keeps track of messages and clicks there."""

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import runs.clock


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0006_delayed_calls"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="SlackMessage",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                (
                    "for_batch",
                    models.BooleanField(
                        default=False, help_text="It stands for all that waits in the approval's batch."
                    ),
                ),
                ("member", models.CharField(max_length=32)),
                ("channel", models.CharField(max_length=32)),
                (
                    "ts",
                    models.CharField(
                        default="", help_text="Slack's id of it. Empty until Slack has given one.", max_length=32
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("digest", models.CharField(default="", help_text="Keyed, over what it says.", max_length=32)),
                (
                    "note",
                    models.CharField(
                        default="", help_text="Why the latest click on it decided nothing.", max_length=300
                    ),
                ),
                ("watched", models.BooleanField(default=True, help_text="What it says can still change.")),
                (
                    "seen_seq",
                    models.IntegerField(default=0, help_text="The head of the run's journal when it was written."),
                ),
                ("seen_authority", models.BinaryField(default=bytes)),
                ("revision", models.IntegerField(default=0, help_text="Raised to have it written again.")),
                (
                    "approval",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="approvals.approval"
                    ),
                ),
                (
                    "destination",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.destination",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SlackClick",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("sealed", models.BinaryField()),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="When any process may take it up, since the one that got it has not."
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="clicks", to="approvals.slackmessage"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SlackAccount",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "workspace",
                    models.CharField(help_text="Slack's id of the workspace, such as T012AB3CD.", max_length=32),
                ),
                ("member", models.CharField(help_text="Slack's id of the user, such as U012AB3CD.", max_length=32)),
                (
                    "name",
                    models.CharField(
                        default="", help_text="What Slack called them when they linked it.", max_length=100
                    ),
                ),
                ("linked_at", models.DateTimeField(default=runs.clock.now)),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="slack_account",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("workspace", "member"), name="one_person_per_slack_user")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="slackmessage",
            index=models.Index(condition=models.Q(("watched", True)), fields=["id"], name="slack_messages_watched"),
        ),
        migrations.AddConstraint(
            model_name="slackmessage",
            constraint=models.UniqueConstraint(fields=("destination", "approval", "member"), name="one_copy_each"),
        ),
    ]
