"""Deciding several approvals at once: a look at exactly the ticked ones, and then a result for each."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from approvals.answering import bulk
from approvals.evidence.warnings import warnings_for
from approvals.models import Choice
from approvals.pages import receipts
from approvals.queue.access import visible_approvals
from approvals.queue.reading import dossiers
from people.signin import actor_of
from runs.ids import is_id
from runs.reading.listing import one_of


@require_POST
def together(request: HttpRequest) -> HttpResponse:
    actor, posted = actor_of(request), request.POST
    ids = bulk.checked_ids(actor, posted.getlist("id"))
    decision = one_of("bulk decision", posted.get("decision", ""), [Choice.APPROVE, Choice.REJECT])
    found = {each.approval.id: each for each in dossiers(visible_approvals(actor).filter(id__in=filter(is_id, ids)))}
    if "confirmed" in posted:
        shown = {each: receipts.read(request, each) for each in found}
        texts, seen = {id: each.warnings for id, each in shown.items()}, {id: each.seen for id, each in shown.items()}
        results = bulk.decide_many(actor, ids, decision, posted.get("reason", ""), texts, seen)
        context = {"results": [(found.get(result.id), result) for result in results], "decision": decision}
        done = sum(result.refusal is None for result in results)
        return render(request, "approvals/bulk_results.html", {**context, "done": done})
    ticked = [found[each] for each in ids if each in found]
    warnings = warnings_for(ticked, actor)
    able = [
        each
        for each in ticked
        if each.approval.pending and (decision == Choice.REJECT or (each.terms and each.terms.bulk))
    ]
    rows = [
        (each, warnings[each.approval.id], receipts.issue(each.approval.id, warnings[each.approval.id]))
        for each in able
    ]
    left_out = [each for each in ticked if each not in able]
    return render(request, "approvals/bulk.html", {"rows": rows, "left_out": left_out, "decision": decision})
