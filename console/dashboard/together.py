"""Pausing, resuming or cancelling several runs: a look at exactly the ticked ones, and then a result for each."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from people.signin import actor_of
from runs.control import bulk
from runs.ids import is_id
from runs.reading.access import visible_runs
from runs.reading.listing import one_of
from runs.reading.standing import standings

_DONE = {"cancel": "cancelled", "pause": "paused", "resume": "resumed"}


@require_POST
def together(request: HttpRequest) -> HttpResponse:
    actor, posted = actor_of(request), request.POST
    action = one_of("action", posted.get("action", ""), list(bulk.ACTIONS))
    ids = bulk.checked_ids(actor, action, posted.getlist("id"))
    results = bulk.operate_many(actor, action, ids) if "confirmed" in posted else []
    found = {each.run.id: each for each in standings(list(visible_runs(actor).filter(id__in=filter(is_id, ids))))}
    context = {"action": action, "did": _DONE[action], "filters": posted.get("filters", "")}
    if results:
        rows = [(found.get(result.id), result) for result in results]
        done = sum(result.refusal is None for result in results)
        return render(request, "dashboard/bulk_results.html", context | {"rows": rows, "done": done})
    ticked = [(found[each], bulk.why_left_out(action, found[each].run, found)) for each in ids if each in found]
    able, left_out = [each for each, why in ticked if not why], [(each, why) for each, why in ticked if why]
    return render(request, "dashboard/bulk.html", context | {"able": able, "left_out": left_out})
