import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import runs.models.journal


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Circuit",
            fields=[
                ("name", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("failures", models.IntegerField(default=0)),
                (
                    "open_until",
                    models.DateTimeField(help_text="The end of the cooldown, or of the one trial call.", null=True),
                ),
            ],
            options={
                "db_table": "runs_breaker",
            },
        ),
        migrations.CreateModel(
            name="Hold",
            fields=[
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("by", models.CharField(max_length=150)),
                ("since", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("agent", models.CharField(max_length=64)),
                ("conversation", models.CharField(db_index=True, help_text="The id of its first run.", max_length=20)),
                (
                    "lineage",
                    models.CharField(default="", help_text="The operation key of its parent's step.", max_length=100),
                ),
                (
                    "batch",
                    models.IntegerField(
                        default=0, help_text="Its parent's step at which the `delegate` or `map` began."
                    ),
                ),
                ("slots", models.IntegerField(default=0, help_text="How many of its batch may run at once; 0 is any.")),
                (
                    "outside",
                    models.BooleanField(default=False, help_text="The thread of an agent that runs elsewhere."),
                ),
                (
                    "traceparent",
                    models.CharField(default="", help_text="The caller's W3C trace context.", max_length=55),
                ),
                ("labels", models.JSONField(default=dict)),
                ("idempotency_key", models.CharField(default="", help_text="A keyed hash.", max_length=32)),
                ("wrapped_key", models.BinaryField()),
                ("created_at", models.DateTimeField()),
                ("erased_at", models.DateTimeField(help_text="When its key was destroyed.", null=True)),
                ("head_seq", models.IntegerField(default=0)),
                ("head_hash", models.BinaryField(default=bytes)),
                ("head_mac", models.BinaryField(default=bytes)),
                ("updated_at", models.DateTimeField(help_text="The time of its latest event.")),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "version",
                    models.CharField(
                        default="", help_text="Of its agent, when a worker last claimed it.", max_length=12
                    ),
                ),
                (
                    "undigested",
                    models.BooleanField(default=True, help_text="It has events that `runs.digests` has not yet seen."),
                ),
                ("digested_seq", models.IntegerField(default=0)),
                ("state", models.CharField(default="queued", max_length=12)),
                ("reason", models.CharField(default="", help_text="Why it waits or is paused.", max_length=20)),
                (
                    "awaits",
                    models.CharField(
                        default="", help_text="The run, hold or breaker that it waits for.", max_length=200
                    ),
                ),
                ("awaits_seq", models.IntegerField(default=0, help_text="How far the awaited run had come.")),
                ("flags", models.CharField(default="", help_text="Sorted, and separated by spaces.", max_length=200)),
                ("leased", models.BooleanField(default=False)),
                ("fence", models.IntegerField(default=0, help_text="Grows with every claim.")),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="When a worker should look; while leased, the lease's end.", null=True
                    ),
                ),
                ("crashes", models.IntegerField(default=0, help_text="Workers lost since a step last ended.")),
                ("steps", models.IntegerField(default=0)),
                ("tool_calls", models.IntegerField(default=0)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                (
                    "cost_micros",
                    models.BigIntegerField(default=0, help_text="Null once a model had no known price.", null=True),
                ),
                ("active_ms", models.BigIntegerField(default=0)),
                (
                    "continues",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="continuations",
                        to="runs.run",
                    ),
                ),
                (
                    "forked_from",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="forks",
                        to="runs.run",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="children",
                        to="runs.run",
                    ),
                ),
                (
                    "requester",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PublishedAgent",
            fields=[
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("kind", models.CharField(help_text="model, workflow or outside.", max_length=12)),
                ("version", models.CharField(max_length=12)),
                ("description", models.TextField(default="")),
                ("model", models.CharField(default="", max_length=200)),
                ("owner", models.CharField(default="", max_length=64)),
                ("tools", models.JSONField(default=list)),
                ("budget", models.JSONField(default=dict)),
                ("input_schema", models.JSONField(null=True)),
                ("seen_at", models.DateTimeField(auto_now=True, help_text="When a worker last published it.")),
            ],
        ),
        migrations.CreateModel(
            name="PublishedTool",
            fields=[
                ("name", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("description", models.TextField(default="")),
                ("effect", models.CharField(max_length=12)),
                ("reversible", models.BooleanField(default=False)),
                ("untrusted", models.BooleanField(default=False)),
                ("outside", models.BooleanField(default=False, help_text="Only an outside agent has declared it.")),
                ("schema_json", models.TextField(help_text="Text, because jsonb would reorder the arguments.")),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("name", models.CharField(max_length=150, primary_key=True, serialize=False)),
                ("agents", models.JSONField(default=list)),
                ("alive_until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="AgentVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("agent", models.CharField(max_length=64)),
                ("version", models.CharField(max_length=12)),
                ("text", models.TextField(help_text="Its instructions, or a workflow's source.")),
                ("models_used", models.JSONField(default=list, help_text="Its model, and then the fallback.")),
                ("tools", models.JSONField(default=list)),
                ("first_seen_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "version"), name="one_row_per_version")],
            },
        ),
        migrations.CreateModel(
            name="Progress",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="progress",
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("memory", models.JSONField(default=dict)),
                ("outcome", models.CharField(default="", max_length=12)),
                ("ended_at", models.DateTimeField(null=True)),
                ("steps", models.IntegerField(default=0)),
                (
                    "working_ms",
                    models.BigIntegerField(
                        help_text="Null until it ends, and for an outside agent's thread.", null=True
                    ),
                ),
                ("waiting_ms", models.BigIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.IntegerField()),
                ("version", models.SmallIntegerField()),
                ("at", models.DateTimeField()),
                ("type", models.CharField(max_length=24)),
                ("step", models.IntegerField(null=True)),
                ("tool", models.CharField(default="", max_length=64)),
                ("actor", models.CharField(default="", max_length=150)),
                ("approval", models.CharField(default="", max_length=20)),
                (
                    "args_hash",
                    models.CharField(default="", help_text="Keyed, over the tool's name and arguments.", max_length=32),
                ),
                ("duration_ms", models.IntegerField(null=True)),
                ("input_tokens", models.IntegerField(null=True)),
                ("output_tokens", models.IntegerField(null=True)),
                ("cost_micros", models.BigIntegerField(null=True)),
                ("payload", models.BinaryField()),
                ("hash", models.BinaryField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="events",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="BusinessKey",
            fields=[
                (
                    "digest",
                    models.CharField(
                        help_text="Keyed, over the tool's name and the key.",
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("step", models.IntegerField()),
                ("window", models.DurationField(help_text="Its tool's `dedupe_window`, after which the row can go.")),
                (
                    "done_at",
                    models.DateTimeField(
                        help_text="Set when the run is erased, and its journal can no longer say.", null=True
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.run"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Activity",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hour", models.DateTimeField()),
                ("tool", models.CharField(max_length=64)),
                ("calls_so_far", models.IntegerField(help_text="Of this tool, in the whole run.")),
                ("errors", models.IntegerField()),
                ("retries", models.IntegerField()),
                ("refused", models.IntegerField()),
                ("model_calls", models.IntegerField()),
                ("model_errors", models.IntegerField()),
                ("served", models.IntegerField()),
                ("recoveries", models.IntegerField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runs.run"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Action",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                (
                    "digest",
                    models.CharField(help_text="Keyed, over its thread and its key.", max_length=32, unique=True),
                ),
                ("step", models.IntegerField()),
                (
                    "awaited",
                    models.BooleanField(default=False, help_text="It is pending, so webhooks are told when that ends."),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="actions",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("span", models.CharField(max_length=4)),
                ("start", models.DateTimeField()),
                ("requester", models.BigIntegerField(help_text="The user whose runs it counts, or 0 for everyone's.")),
                ("agent", models.CharField(max_length=64)),
                ("tool", models.CharField(help_text="Empty for the agent as a whole.", max_length=64)),
                ("sums", models.JSONField(default=dict)),
            ],
            options={
                "indexes": [models.Index(fields=["span", "start"], name="tallies_by_time")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("span", "requester", "tool", "start", "agent"), name="one_tally_each"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Thread",
            fields=[
                (
                    "digest",
                    models.CharField(
                        help_text="Keyed, over the user, agent and thread.",
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        help_text="Its latest.",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["outside", "state", "due_at"], name="runs_due"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("awaits__gt", "")), fields=["reason", "awaits"], name="runs_awaiting"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["state", "id"], name="runs_by_state"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["agent", "id"], name="runs_by_agent"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("parent__isnull", False)), fields=["parent", "id"], name="runs_by_parent"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("forked_from__isnull", False)), fields=["forked_from"], name="runs_by_original"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("ended_at__isnull", False)), fields=["ended_at"], name="runs_by_ending"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("undigested", True)), fields=["id"], name="runs_undigested"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("flags__gt", "")), fields=["id", "flags"], name="runs_flagged"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("erased_at__isnull", False)), fields=["id"], name="runs_erased"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=runs.models.journal.ContentsIndex(
                condition=models.Q(("labels", {}), _negated=True),
                fields=["labels"],
                name="runs_by_label",
                opclasses=["jsonb_path_ops"],
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key__gt", "")), fields=("idempotency_key",), name="one_per_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("state__in", ["queued", "running", "waiting", "paused", "completed", "failed", "cancelled"])
                ),
                name="run_state_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(models.Q(("state", "running"), _negated=True), ("leased", True), _connector="OR"),
                name="running_is_leased",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("leased", False), ("due_at__isnull", False), _connector="OR"),
                name="lease_has_an_end",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("state", "queued"), _negated=True), ("due_at__isnull", False), _connector="OR"
                ),
                name="queued_is_due",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("type", "call.intended")), fields=["args_hash"], name="intents_by_args"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("type", "call.intended")), fields=["tool", "at"], name="intents_by_tool"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(condition=models.Q(("type", "call.intended")), fields=["at"], name="intents_by_time"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("approval__gt", ""), ("type", "call.intended")),
                fields=["at", "approval"],
                name="approved_by_time",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(condition=models.Q(("type", "call.masked")), fields=["run"], name="masks_by_run"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(
                    models.Q(("type", "call.intended"), _negated=True),
                    models.Q(("type", "call.succeeded"), _negated=True),
                ),
                fields=["run", "seq", "type", "step", "approval", "tool", "duration_ms"],
                name="outlines",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(
                    ("type", "approval.decided"),
                    ("type", "call.refused"),
                    ("type", "run.paused"),
                    ("type", "run.resumed"),
                    ("type", "run.cancelled"),
                    _connector="OR",
                ),
                fields=["at", "type", "actor", "tool", "approval"],
                name="audited_by_time",
            ),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(fields=["run"], name="activity_by_run"),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(fields=["hour"], name="activity_by_hour"),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(
                condition=models.Q(("tool", ""), _negated=True), fields=["tool", "run"], name="activity_by_tool"
            ),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(
                condition=models.Q(("calls_so_far__gt", 1)), fields=["calls_so_far"], name="activity_repeating"
            ),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(condition=models.Q(("errors__gt", 0)), fields=["run"], name="activity_with_errors"),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(condition=models.Q(("retries__gt", 0)), fields=["run"], name="activity_with_retries"),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(condition=models.Q(("refused__gt", 0)), fields=["run"], name="activity_with_refused"),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(
                condition=models.Q(("model_errors__gt", 0)), fields=["run"], name="activity_with_model_errors"
            ),
        ),
        migrations.AddIndex(
            model_name="activity",
            index=models.Index(
                condition=models.Q(("recoveries__gt", 0)), fields=["run"], name="activity_with_recoveries"
            ),
        ),
        migrations.AddIndex(
            model_name="action",
            index=models.Index(condition=models.Q(("awaited", True)), fields=["run"], name="actions_awaited"),
        ),
        migrations.AddConstraint(
            model_name="action",
            constraint=models.UniqueConstraint(fields=("run", "step"), name="one_action_per_step"),
        ),
    ]
