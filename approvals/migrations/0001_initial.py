import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import runs.clock


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("runs", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="LimitBucket",
            fields=[
                (
                    "digest",
                    models.CharField(
                        help_text="Keyed, over the rule's name and the value.",
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("seq", models.IntegerField()),
                ("step", models.IntegerField()),
                ("kind", models.CharField(max_length=12)),
                ("state", models.CharField(default="pending", max_length=12)),
                ("tool", models.CharField(max_length=64)),
                ("args_hash", models.CharField(max_length=32)),
                ("policy", models.CharField(default="", help_text="Empty if no policy matched.", max_length=100)),
                ("policy_version", models.IntegerField(default=0)),
                ("quorum", models.SmallIntegerField(default=1)),
                (
                    "groups",
                    models.TextField(
                        default="", help_text="Who may decide just now, as |a|b|; empty for anyone in the role."
                    ),
                ),
                ("barred", models.TextField(default="", help_text="The requesters, as |a|b|, if they may not decide.")),
                ("words", models.TextField(default="", help_text="Keyed hashes of its words, for search.")),
                ("created_at", models.DateTimeField()),
                ("escalates_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "urgent_at",
                    models.DateTimeField(help_text="Its place in the queue: when it expires, or else when it opened."),
                ),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="approvals", to="runs.run"
                    ),
                ),
                (
                    "superseded_by",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="supersedes",
                        to="approvals.approval",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.SmallIntegerField()),
                ("sealed", models.BinaryField()),
                (
                    "approval",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="attachments",
                        to="approvals.approval",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("choice", models.CharField(max_length=16)),
                ("seq", models.IntegerField()),
                ("at", models.DateTimeField()),
                (
                    "approval",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="decisions",
                        to="approvals.approval",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ("seq",),
            },
        ),
        migrations.CreateModel(
            name="Destination",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("channel", models.CharField(max_length=8)),
                (
                    "audience",
                    models.CharField(
                        default="", help_text="`user:NAME`, `group:NAME`, or empty for all.", max_length=160
                    ),
                ),
                (
                    "of_account",
                    models.BooleanField(default=False, help_text="Mail to whatever address the person's account has."),
                ),
                ("sealed", models.BinaryField(default=bytes, help_text="Its address and signing secret, encrypted.")),
                ("events", models.JSONField(default=list, help_text="Globs over a webhook's types; empty for all.")),
                ("with_summary", models.BooleanField(default=False)),
                ("state", models.CharField(default="on", max_length=8)),
                ("holder", models.CharField(default="", max_length=20)),
                (
                    "busy_until",
                    models.DateTimeField(help_text="The end of its holder's lease, or of its rest.", null=True),
                ),
                ("burst_began", models.DateTimeField(null=True)),
                ("burst_size", models.IntegerField(default=0, help_text="Messages since `burst_began`.")),
                ("sent_at", models.DateTimeField(null=True)),
                (
                    "error",
                    models.CharField(default="", help_text="Why the latest attempt failed, if it did.", max_length=200),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("of_account", True)), fields=("audience",), name="one_account_mailbox"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Draft",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("sealed_edit", models.BinaryField()),
                ("sealed_answer", models.BinaryField(null=True)),
                ("created_at", models.DateTimeField(db_index=True)),
                ("taken", models.BooleanField(db_index=True, default=False)),
                (
                    "approval",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="drafts", to="approvals.approval"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LimitUse",
            fields=[
                (
                    "operation",
                    models.CharField(
                        help_text="The call's operation key.", max_length=200, primary_key=True, serialize=False
                    ),
                ),
                (
                    "micros",
                    models.BigIntegerField(
                        help_text="The amount in millionths, since SQLite cannot sum decimals exactly."
                    ),
                ),
                ("at", models.DateTimeField()),
                (
                    "bucket",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="uses",
                        to="approvals.limitbucket",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("type", models.CharField(max_length=32)),
                (
                    "about",
                    models.CharField(
                        help_text="Tells one occasion from the next, so that each is told once.", max_length=250
                    ),
                ),
                (
                    "audience",
                    models.CharField(help_text="`group:NAME`, `role:NAME`, `deciders` or `webhooks`.", max_length=80),
                ),
                ("created_at", models.DateTimeField()),
                (
                    "due_at",
                    models.DateTimeField(
                        default=runs.clock.now, help_text="Null once it has become deliveries.", null=True
                    ),
                ),
                (
                    "approval",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="approvals.approval",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.run"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                (
                    "occasion",
                    models.CharField(
                        help_text="Shared by the notices of one event to several audiences.", max_length=320
                    ),
                ),
                ("state", models.CharField(default="pending", max_length=8)),
                ("attempts", models.IntegerField(default=0)),
                ("error", models.CharField(default="", max_length=200)),
                ("created_at", models.DateTimeField(db_index=True)),
                ("due_at", models.DateTimeField(null=True)),
                (
                    "destination",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="deliveries",
                        to="approvals.destination",
                    ),
                ),
                (
                    "notice",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="approvals.notice"
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(fields=["state", "id"], name="approvals_by_state"),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(fields=["state", "urgent_at", "id", "kind", "groups", "barred"], name="approvals_queue"),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("closed_at__isnull", False)), fields=["closed_at"], name="approvals_closed"
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(fields=["args_hash"], name="approvals_by_args"),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("quorum__gt", 1)), fields=["state", "id"], name="approvals_of_several"
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("state", "pending")), fields=["expires_at"], name="approvals_expiring"
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("state", "pending")), fields=["escalates_at"], name="approvals_escalating"
            ),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "pending")), fields=("run", "step"), name="one_pending_per_step"
            ),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("expires_at", None), ("kind", "outcome")),
                    models.Q(models.Q(("kind", "outcome"), _negated=True), ("expires_at__isnull", False)),
                    _connector="OR",
                ),
                name="only_outcomes_never_expire",
            ),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("closed_at", None), ("state", "pending")),
                    models.Q(models.Q(("state", "pending"), _negated=True), ("closed_at__isnull", False)),
                    _connector="OR",
                ),
                name="closed_unless_pending",
            ),
        ),
        migrations.AddConstraint(
            model_name="attachment",
            constraint=models.UniqueConstraint(fields=("approval", "number"), name="one_attachment_each"),
        ),
        migrations.AddIndex(
            model_name="decision",
            index=models.Index(condition=models.Q(("choice", "edit")), fields=["approval"], name="decisions_that_edit"),
        ),
        migrations.AddConstraint(
            model_name="decision",
            constraint=models.UniqueConstraint(fields=("approval", "user"), name="one_decision_each"),
        ),
        migrations.AddIndex(
            model_name="limituse",
            index=models.Index(fields=["bucket", "at"], name="limit_uses_by_time"),
        ),
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="notices_due"),
        ),
        migrations.AddConstraint(
            model_name="notice",
            constraint=models.UniqueConstraint(fields=("type", "about", "audience"), name="told_once"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["destination", "due_at"], name="deliveries_due"
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(fields=("destination", "occasion"), name="delivered_once"),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("due_at__isnull", False), ("state", "pending")),
                    models.Q(models.Q(("state", "pending"), _negated=True), ("due_at", None)),
                    _connector="OR",
                ),
                name="due_while_pending",
            ),
        ),
    ]
