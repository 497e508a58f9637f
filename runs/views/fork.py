"""The form that forks a run. A field that is left as it was filled in changes nothing."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.utils.html import escape
from django.views.decorators.http import require_http_methods

from people.roles import Role
from people.signin import actor_of
from runs import starting
from runs.control import forking
from runs.control.typed_values import typed_input, typed_result
from runs.diffs.alignment import with_line_endings
from runs.journal.records import CreatedRecord
from runs.models import AgentVersion, PublishedAgent, Run
from runs.redaction.masking import Mask, mask_of
from runs.redaction.patterns import MASK
from runs.selectors.access import find_to_act
from runs.selectors.excerpts import Excerpt, Outline
from runs.views.base import header_context, whole_number
from sayso import codec
from sayso.exceptions import Conflict, Invalid

MOST_FILLED_IN = 80_000
"""The bytes of the longest input or prompt that the form holds. The field of a longer one is left empty."""


@require_http_methods(["GET", "HEAD", "POST"])
def fork(request: HttpRequest, run_id: str) -> HttpResponse:
    """Show the form that forks a run, or fork it."""
    actor = actor_of(request)
    actor.require(Role.OPERATOR, "fork a run")
    run = find_to_act(actor, run_id, "fork this run")
    agent, mask, context = starting.find_agent(actor, run.agent), mask_of(run), header_context(request, run, "fork")
    originals, problem = _inherited(agent, context["run_status"].created, mask), None
    inherited = {name: _as_sent(text) for name, text in originals.items()}
    typed = request.POST if request.method == "POST" else request.GET
    if request.method == "POST":
        try:
            how = _parse_form(agent, run, mask, request.POST, originals)
            started = forking.fork(actor, run.id, how)
            messages.success(request, "You forked the run. This is the fork, and the original is as it was.")
            return redirect(started)
        except (Invalid, Conflict) as refusal:
            problem = refusal
    step = typed.get("step", str(max(run.steps, 1)))
    context |= _step_context(run, mask, step) | {
        "form": {"step": step, **inherited, **request.POST.dict()},
        "inherited": inherited,
        "has_model": agent.kind == "model",
        "problem": problem and str(problem),
    }
    return render(request, "runs/fork.html", context, status=problem.status if problem else 200)


def _inherited(agent: PublishedAgent, created: CreatedRecord, mask: Mask) -> dict[str, str]:
    """Return the input, prompt and model that a fork has unless it is given others.

    Its prompt and model are today's, or an earlier fork's own.
    """
    version = AgentVersion.objects.filter(agent=agent.name, version=agent.version).first()
    texts = {"input": codec.as_text(created.data["input"], indent=2)}
    if agent.kind == "model":
        own = created.data.get("fork", {})
        texts["instructions"] = own.get("instructions", mask.value(version.text) if version else "")
        texts["model"] = own.get("model", agent.model)
    return {name: text for name, text in texts.items() if len(escape(text).encode(errors="replace")) <= MOST_FILLED_IN}


def _parse_form(
    agent: PublishedAgent, run: Run, mask: Mask, posted: QueryDict, inherited: dict[str, str]
) -> forking.ForkOptions:
    kept = {"input": "", "result": ""} | ({"instructions": ""} if agent.kind == "model" else {}) | inherited
    changed: dict[str, Any] = {
        name: text for name in kept if (text := _as_sent(posted.get(name, kept[name]))) != _as_sent(kept[name])
    }
    for name, text in changed.items():
        if MASK in text:
            raise Invalid(f"The {name} holds a hidden value, {MASK}. Type the value itself, or undo your change.")
    if "input" in changed:
        changed["input"] = typed_input(agent.name, changed["input"])
    for name in ("input", "instructions"):
        if isinstance(changed.get(name), str):
            changed[name] = with_line_endings(changed[name], kept[name].strip())
    if "result" in changed:
        step = _step_context(run, mask, posted.get("step", "")).get("step")
        changed["result"] = typed_result(run.agent, step.asked_tool if step else "", changed["result"])
    return forking.ForkOptions(whole_number("step", posted.get("step", "")), **changed)


def _as_sent(text: str) -> str:
    """Return a text as it would come back from a browser's form."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")
    return lines.encode(errors="replace").decode().strip().removeprefix("\ufeff")


def _step_context(run: Run, mask: Mask, typed: str) -> dict[str, Any]:
    try:
        number = whole_number("step", typed)
    except Invalid:
        return {}
    return {"step": Excerpt(Outline(run), mask, [number]).step(number)} if 1 <= number <= run.steps else {}
