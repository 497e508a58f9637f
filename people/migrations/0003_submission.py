"""Adds the record of forms that have been sent."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("people", "0002_installation"),
    ]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                (
                    "key",
                    models.CharField(
                        help_text="A keyed hash of its token, address and fields.",
                        max_length=64,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("sent_at", models.DateTimeField(db_index=True)),
                ("finished", models.BooleanField(default=False)),
                ("answer", models.BinaryField(help_text="The encrypted response, for a few minutes.", null=True)),
                (
                    "erased",
                    models.BooleanField(default=False, help_text="A conversation has been erased since it was sent."),
                ),
            ],
        ),
    ]
