from typing import Any

from django.db import migrations, models, transaction

AT_ONCE = 2000


def copy_agents(apps: Any, editor: Any) -> None:
    """Give each stored approval its run's agent. One that is being decided is passed over, and only costs a look-up."""
    alias, last = editor.connection.alias, ""
    approvals = apps.get_model("approvals", "Approval").objects.using(alias)
    run = apps.get_model("runs", "Run").objects.filter(id=models.OuterRef("run"))
    has_no_source = models.Q(parent=None, forked_from=None, undoes=None, continues=None)
    agent, standalone = (models.Subquery(run.values_list(each)) for each in ("agent", has_no_source))
    free = approvals.select_for_update(skip_locked=True, no_key=True).order_by("id").values_list("id", flat=True)
    while True:
        with transaction.atomic(alias):
            if not (ids := list(free.filter(id__gt=last)[:AT_ONCE])):
                return
            approvals.filter(id__in=ids).update(agent=agent, standalone=standalone)
        last = ids[-1]


class Migration(migrations.Migration):
    atomic = False  # People go on deciding meanwhile, so each transaction is short.
    dependencies = [("approvals", "0009_approval_agent"), ("runs", "0012_undo")]
    operations = [migrations.RunPython(copy_agents, migrations.RunPython.noop)]
