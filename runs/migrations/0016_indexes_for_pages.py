from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0015_worker_lifelines"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("seq__gt", 1000)), fields=["run", "step"], name="late_events_by_step"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("tool", "update_plan"), ("tool", "write_note"), _connector="OR"),
                fields=["run", "seq"],
                name="plans_and_notes",
            ),
        ),
        migrations.AddIndex(
            model_name="progress",
            index=models.Index(
                condition=models.Q(("working_ms__isnull", False)), fields=["working_ms"], name="progress_by_working"
            ),
        ),
        migrations.AddIndex(
            model_name="progress",
            index=models.Index(
                condition=models.Q(("waiting_ms__isnull", False)), fields=["waiting_ms"], name="progress_by_waiting"
            ),
        ),
    ]
