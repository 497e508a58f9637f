from typing import Any

from django.db import migrations, models
from django.db.models.functions import Concat


def note_recipients(apps: Any, editor: Any) -> None:
    """Take an existing approval to have been put to its groups' present members, and to whoever decided on it."""
    approvals = apps.get_model("approvals", "Approval").objects.using(editor.connection.alias).exclude(groups="")
    users = apps.get_model("people", "User").objects.using(editor.connection.alias)
    for groups, barred in list(approvals.values_list("groups", "barred").distinct()):
        members = users.filter(groups__name__in=groups.split("|")).values_list("username", flat=True)
        names = sorted(set(members) - set(barred.split("|")))
        alike = approvals.filter(groups=groups, barred=barred)
        alike.update(put_to=f"|{'|'.join(names)}|" if names else "|")
        voters = alike.exclude(decisions=None).values_list("decisions__user__username", flat=True).distinct()
        for name in set(voters) - set(names):
            added = Concat("put_to", models.Value(f"{name}|"), output_field=models.TextField())
            alike.filter(decisions__user__username=name).update(put_to=added)


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0001_initial"),
        ("people", "0002_installation"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="edited_hash",
            field=models.CharField(db_default="", default="", help_text="Of the edited call, if any.", max_length=32),
        ),
        migrations.AddField(
            model_name="approval",
            name="put_to",
            field=models.TextField(
                db_default="", default="", help_text="Its groups' members while it waited, as |a|b|."
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("edited_hash__gt", "")), fields=["edited_hash"], name="approvals_by_edit"
            ),
        ),
        migrations.RunPython(note_recipients, migrations.RunPython.noop),
    ]
