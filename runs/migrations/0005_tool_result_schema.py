from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0004_correct_figures"),
    ]

    operations = [
        migrations.AddField(
            model_name="publishedtool",
            name="result_schema",
            field=models.JSONField(help_text="Of its return annotation, if it has one.", null=True),
        ),
    ]
