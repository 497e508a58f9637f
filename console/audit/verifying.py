"""The pages on which an auditor verifies the record: the form, and one verification's progress and result."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals.audit import seals, verify_jobs
from people.roles import Role
from people.signin import actor_of
from sayso.exceptions import Conflict, Invalid, Tampered


@require_http_methods(["GET", "HEAD", "POST"])
def verifications(request: HttpRequest) -> HttpResponse:
    """List the latest verifications, or ask for a new one."""
    actor, refusal = actor_of(request), None
    actor.require(Role.AUDITOR, "verify the record")
    if request.method == "POST":
        try:
            return redirect("audit_verification", verify_jobs.request(actor, _given_seals(request)).id)
        except (Conflict, Invalid, Tampered) as error:
            refusal = error
    context = {
        "reports": verify_jobs.latest(actor),
        "typed": request.POST.get("seals", ""),
        "problem": refusal and str(refusal),
    }
    return render(request, "audit/verify.html", context, status=refusal.status if refusal else 200)


def _given_seals(request: HttpRequest) -> list[seals.Seal]:
    texts = [(file.read().decode("utf-8-sig", "replace"), "the file") for file in request.FILES.getlist("file")]
    if typed := request.POST.get("seals", "").strip():
        texts.append((typed, "what you pasted"))
    return [seal for text, source in texts for seal in seals.read(text, source)]


@require_safe
def verification(request: HttpRequest, job_id: str) -> HttpResponse:
    """Show how far a verification has come, or its result. The page asks again for as long as it is going."""
    report = verify_jobs.find(actor_of(request), job_id)
    return render(request, "audit/verification.html", {"report": report})
