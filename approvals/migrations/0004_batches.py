"""Records which approvals were proposed together."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0003_destination_name"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="batch",
            field=models.CharField(
                db_default="", default="", help_text="Shared by calls proposed together.", max_length=32
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("batch__gt", "")), fields=["state", "batch", "id"], name="approvals_by_batch"
            ),
        ),
    ]
