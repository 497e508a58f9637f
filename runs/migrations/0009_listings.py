from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0008_signals"),
    ]

    operations = [
        migrations.CreateModel(
            name="Listing",
            fields=[
                (
                    "application",
                    models.CharField(
                        help_text="A keyed hash of its URL.", max_length=32, primary_key=True, serialize=False
                    ),
                ),
                ("body", models.BinaryField()),
                ("mac", models.BinaryField(help_text="Over the URL and the body.")),
            ],
        ),
        migrations.AddField(
            model_name="worker",
            name="problem",
            field=models.TextField(db_default="", help_text="Why its tools may not be what its applications have now."),
        ),
    ]
