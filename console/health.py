"""`/healthz` and `/readyz`. A probe comes by IP address and unsigned, so it is answered ahead of every other check."""

from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, JsonResponse

from console.middleware import View
from runs import clock
from runs.models import Worker
from runs.outages import Outage, is_data_folder_full, outage_of

PROBES = ("/healthz", "/readyz")


def answer_probes(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path == "/healthz":
            return JsonResponse({"status": "ok"})
        return _readiness() if request.path == "/readyz" else get_response(request)

    return middleware


def _readiness() -> HttpResponse:
    try:
        if Worker.objects.filter(alive_until__gt=clock.now()).exists():
            return JsonResponse({"status": "ok"})
        detail = Outage.DISK_FULL if is_data_folder_full() else "No worker is alive."
    except DatabaseError as error:
        detail = "The database does not answer." if (outage := outage_of(error)) is Outage.UNREACHABLE else outage
    return JsonResponse({"status": "unavailable", "detail": detail}, status=503)
