"""Indexes the approvals of runs that were made from others, which the rule for an approver's runs asks about."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0010_copy_agents"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(condition=models.Q(("standalone", False)), fields=["run"], name="approvals_with_source"),
        ),
    ]
