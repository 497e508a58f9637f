"""The page that shows the rest of a long diff, or one file of it with no lines folded."""

from collections.abc import Sequence

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from runs.diffs.files import FileDiff
from runs.diffs.pages import Place, page_of
from runs.views.base import number_in
from sayso.exceptions import NotFound


def diff_page(request: HttpRequest, files: Sequence[FileDiff], title: str, back: str, back_to: str) -> HttpResponse:
    """Render the part of a diff that the query names. The caller has checked the right to see it, and masked it."""
    start = Place(*(number_in(request, name) for name in Place._fields))
    if start != Place() and start.file >= len(files):
        raise NotFound("There is no such part of a diff here.")
    is_unfolded = "unfolded" in request.GET
    context = {"page": page_of(files, start, unfolded=is_unfolded), "is_unfolded": is_unfolded}
    return render(request, "runs/diff.html", context | {"title": title, "back": back, "back_to": back_to})
