"""One step: all that is known of it, and the state of its run just before it."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from people.signin import actor_of
from runs.access import find_run
from runs.journal import Type
from runs.masking import mask_of
from runs.pages import timeline
from runs.pages.address import existing_step
from runs.pages.excerpts import Excerpt
from runs.pages.frame import frame
from runs.pages.outline import Outline
from runs.pages.windows import SIZE


@require_safe
def step(request: HttpRequest, run_id: str, number: int) -> HttpResponse:
    run = find_run(actor_of(request), run_id)
    excerpt = Excerpt(Outline(run), mask_of(run), [existing_step(run, number)])
    [found] = excerpt.chosen([number])
    own = [record for record in excerpt.records if record.step == number]
    lines, priced = timeline.lines(own, excerpt), [each for each in own if each.input_tokens is not None]
    intents = [record for record in own if record.type is Type.INTENDED]
    costs = [record.cost_micros for record in priced if record.cost_micros is not None]
    context = {
        "step": found,
        "first": own[0] if own else None,
        "key": intents[-1].data["key"] if intents else None,
        "duration": sum(record.duration_ms or 0 for record in own),
        "input_tokens": sum(record.input_tokens or 0 for record in priced),
        "output_tokens": sum(record.output_tokens or 0 for record in priced),
        "cost": sum(costs) if len(costs) == len(priced) else None,
        "lines": lines[-SIZE:],
        "earlier_lines": len(lines[:-SIZE]),
    }
    return render(request, "runs/step.html", frame(request, run, "step") | context)
