import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                ("username", models.CharField(max_length=150, unique=True)),
                ("email", models.EmailField(blank=True, max_length=254)),
                ("is_active", models.BooleanField(default=True)),
                ("roles", models.JSONField(default=list)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "sign_outs",
                    models.IntegerField(default=0, help_text="Raising it ends all their sessions and unused links."),
                ),
                ("sso_issuer", models.TextField(default="", help_text="The provider at which they are `sso_subject`.")),
                ("sso_subject", models.CharField(default="", max_length=255)),
            ],
        ),
        migrations.CreateModel(
            name="Attempts",
            fields=[
                (
                    "key",
                    models.CharField(
                        help_text="A keyed hash, since a name may be a password.",
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("count", models.IntegerField(default=0)),
                ("until", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="FailedSignIns",
            fields=[
                ("subject", models.CharField(max_length=150, primary_key=True, serialize=False)),
                ("reasons", models.JSONField(default=dict, help_text="How many failed for each.")),
                ("addresses", models.JSONField(default=list, help_text="The first few.")),
                ("since", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Group",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64, unique=True)),
            ],
        ),
        migrations.CreateModel(
            name="Authenticator",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("sealed_secret", models.BinaryField()),
                (
                    "last_period",
                    models.BigIntegerField(help_text="Of the last code accepted, so that none works twice."),
                ),
                ("recovery_codes", models.JSONField(help_text="Keyed hashes of the unused ones.")),
            ],
        ),
        migrations.CreateModel(
            name="AdminEvent",
            fields=[
                ("seq", models.IntegerField(primary_key=True, serialize=False)),
                ("version", models.SmallIntegerField()),
                ("at", models.DateTimeField()),
                ("actor", models.CharField(max_length=150)),
                ("type", models.CharField(max_length=40)),
                ("subject", models.CharField(max_length=150)),
                ("payload", models.BinaryField()),
                ("hash", models.BinaryField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["type", "seq"], name="admin_events_by_type"),
                    models.Index(fields=["at", "seq"], name="admin_events_by_time"),
                ],
            },
        ),
        migrations.AddField(
            model_name="user",
            name="groups",
            field=models.ManyToManyField(blank=True, related_name="members", to="people.group"),
        ),
        migrations.CreateModel(
            name="Installation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("wrapped_secrets", models.BinaryField()),
                ("head_seq", models.IntegerField(default=0)),
                ("head_hash", models.BinaryField(default=bytes)),
                ("head_mac", models.BinaryField(default=bytes)),
                (
                    "authority",
                    models.BinaryField(
                        default=bytes, help_text="The hash of the latest event that changed any rights."
                    ),
                ),
            ],
            options={
                "constraints": [models.CheckConstraint(condition=models.Q(("id", 1)), name="one_installation")],
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                (
                    "prefix",
                    models.CharField(
                        help_text="Its first characters, which name it in records.", max_length=16, unique=True
                    ),
                ),
                (
                    "roles",
                    models.JSONField(help_text="The most that it may do; null for whatever its user may.", null=True),
                ),
                ("agents", models.JSONField(help_text="The only agents that it reaches; null for all.", null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("note", models.CharField(default="", help_text="What it is for.", max_length=100)),
                ("expires_at", models.DateTimeField(null=True)),
                ("last_used_at", models.DateTimeField(help_text="To the minute.", null=True)),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="tokens", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                condition=models.Q(("sso_subject", ""), _negated=True),
                fields=("sso_issuer", "sso_subject"),
                name="one_user_an_identity",
            ),
        ),
    ]
