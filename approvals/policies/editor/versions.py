"""Earlier versions: who changed what, and going back to one."""

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from approvals.policies import store
from approvals.policies.changes import changes, summary
from approvals.policies.editor import review
from approvals.policies.editor.access import for_admins
from approvals.policies.rules import ALLOW_READS, ASK_ANYONE
from approvals.policies.sentences import sentence

_PER_PAGE = 20


@for_admins("GET")
def versions(request: HttpRequest) -> HttpResponse:
    today = store.current()
    page = Paginator(range(today.version, 0, -1), _PER_PAGE).get_page(request.GET.get("page"))
    saves = store.versions(page[0], _PER_PAGE) if today.version else []
    rows = [(saved, summary(store.at(saved.number - 1).rules, store.at(saved.number).rules)) for saved in saves]
    return render(request, "policies/versions.html", {"today": today, "rows": rows, "page": page})


@for_admins("GET")
def version(request: HttpRequest, number: int) -> HttpResponse:
    shown = store.at(number)
    context = {
        "today": store.current(),
        "shown": shown,
        "saved": next(iter(store.versions(number, 1)), None),
        "changes": changes(store.at(max(number - 1, 0)).rules, shown.rules),
        "rows": [(rule, sentence(rule)) for rule in shown.rules],
        "defaults": [sentence(ALLOW_READS), sentence(ASK_ANYONE)],
    }
    return render(request, "policies/version.html", context)


@for_admins("GET")
def restore(request: HttpRequest, number: int) -> HttpResponse:
    return review.show(request, store.at(number).rules, store.current(), f"Restored version {number}")
