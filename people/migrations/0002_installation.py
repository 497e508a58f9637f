"""Makes the installation's permanent keys, and the table of the cache that all processes share."""

from typing import Any

from django.core.management import call_command
from django.db import migrations

from people.keys import new_secrets


def install(apps: Any, schema_editor: Any) -> None:
    apps.get_model("people", "Installation").objects.create(id=1, wrapped_secrets=new_secrets())
    call_command("createcachetable", verbosity=0)


class Migration(migrations.Migration):
    dependencies = [("people", "0001_initial")]
    operations = [migrations.RunPython(install, migrations.RunPython.noop)]
