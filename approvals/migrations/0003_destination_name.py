"""Gives destinations names."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0002_recipients_and_search"),
    ]

    operations = [
        migrations.AddField(
            model_name="destination",
            name="name",
            field=models.CharField(
                db_default="", default="", help_text="What admins know it by, if anything.", max_length=80
            ),
        ),
    ]
