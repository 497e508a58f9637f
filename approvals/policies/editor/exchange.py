"""Importing and exporting the whole list."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.policies import files, imports, store
from approvals.policies.documents import MAX_BYTES
from approvals.policies.editor import review
from approvals.policies.editor.access import for_admins
from people.pages.forms import repeatable
from people.refusals import Invalid


@repeatable
@for_admins("GET", "POST")
def import_file(request: HttpRequest) -> HttpResponse:
    if request.method == "GET":
        return render(request, "policies/import.html")
    upload, pasted = request.FILES.get("file"), request.POST.get("text", "")
    try:
        if bool(upload) == bool(pasted.strip()):
            raise Invalid("Choose a file or paste its text" + (", not both." if upload else "."))
        data, source = (upload.read(MAX_BYTES + 1), str(upload.name)) if upload else (pasted, "The text")
        planned = imports.plan(files.parse_file(data, source, store.group_names()))
    except Invalid as error:
        return render(request, "policies/import.html", {"error": str(error), "pasted": pasted}, status=422)
    return review.show(
        request, planned.rules, planned.opened, f"Imported {source}" if upload else "Imported", is_file=True
    )


@for_admins("GET")
def export(request: HttpRequest, number: int | None = None) -> HttpResponse:
    """An earlier version is stamped with today's too, so that importing it goes back to it."""
    today = store.current()
    chosen = today if number is None else store.at(number)
    headers = {"Content-Disposition": f'attachment; filename="policies-v{chosen.version}.yaml"'}
    return HttpResponse(
        files.export(chosen.rules, today.stamp), content_type="application/yaml; charset=utf-8", headers=headers
    )
