import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="publishedtool",
            name="read_since",
            field=models.DateTimeField(help_text="When it became a read, if it was once a write.", null=True),
        ),
        migrations.AddField(
            model_name="publishedtool",
            name="secret",
            field=models.JSONField(help_text="The names of its secret arguments.", null=True),
        ),
        migrations.CreateModel(
            name="SharedResult",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "recipient",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.run"),
                ),
                (
                    "source",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.run"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("source", "recipient"), name="shared_once")],
            },
        ),
    ]
