from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("approvals", "0008_absences")]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="agent",
            field=models.CharField(
                db_default="", default="", help_text="Its run's. Empty if 0.1.0 asked.", max_length=64
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="standalone",
            field=models.BooleanField(db_default=False, default=False, help_text="Its run is known to have no source."),
        ),
    ]
