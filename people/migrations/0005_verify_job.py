from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0004_teams"),
    ]

    operations = [
        migrations.CreateModel(
            name="VerifyJob",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                (
                    "key",
                    models.CharField(help_text="Null once it has ended.", max_length=64, null=True, unique=True),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="When a process may take it, which is the end of any other's lease."
                    ),
                ),
                (
                    "saves",
                    models.IntegerField(
                        default=0, help_text="Each save compares this, so that only one process goes on."
                    ),
                ),
                ("sealed_report", models.BinaryField()),
                ("sealed_seals", models.BinaryField()),
            ],
        ),
    ]
