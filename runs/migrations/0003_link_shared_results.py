"""Finds the results that duplicates were given before `SharedResult` existed, so that an erasure reaches those too."""

from typing import Any

from django.db import migrations

from people.keys import INSTALLATION, unwrap
from sayso import builtin_tools, codec
from sayso.crypto import Cipher
from sayso.exceptions import Misconfigured, Tampered


def link_shared_results(apps: Any, schema_editor: Any) -> None:
    events, runs, links, installations = (
        apps.get_model(name).objects.using(schema_editor.connection.alias)
        for name in ("runs.Event", "runs.Run", "runs.SharedResult", "people.Installation")
    )
    # A call that ran has a duration, and a result that a person gave has an actor.
    candidates = events.filter(type="call.succeeded", duration_ms=None, actor="", run__erased_at=None)
    candidates = candidates.exclude(tool__in=[builtin_tools.PLAN, builtin_tools.NOTE])
    if candidates.exists():  # With the wrong keys, stop instead of finding nothing.
        unwrap(bytes(installations.get().wrapped_secrets), INSTALLATION)
    rows = candidates.values_list("run_id", "run__conversation", "run__wrapped_key", "seq", "payload")
    for run_id, conversation, wrapped_key, seq, payload in rows.iterator(chunk_size=100):
        try:
            cipher = Cipher(unwrap(bytes(wrapped_key), f"run {run_id}"))
            first = codec.decode(cipher.open(bytes(payload), f"event {seq} of run {run_id}")).get("first")
        except (Tampered, Misconfigured):  # Nobody can read this run, and `sayso audit verify` names it.
            continue
        if first and first["args"] is not None and runs.filter(id=first["run"]).exclude(conversation=conversation):
            links.get_or_create(source_id=first["run"], recipient_id=run_id)


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_shared_results_and_tool_traits"), ("people", "0002_installation")]
    operations = [migrations.RunPython(link_shared_results, migrations.RunPython.noop)]
