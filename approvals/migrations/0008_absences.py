"""Notes who has been asked, and which decisions a stand-in made."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0007_slack"),
        ("people", "0007_absences"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="told",
            field=models.TextField(help_text="While it waits, who has been asked, as |a|b|.", null=True),
        ),
        migrations.AddField(
            model_name="decision",
            name="absence",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="people.absence",
            ),
        ),
    ]
