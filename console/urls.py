"""Every route. Django's admin site is not mounted, so nothing goes round the journal."""

from django.urls import include, path

from approvals.absences.views import absences, away
from approvals.gate import BACKENDS
from console import live
from console.api import api
from console.search import search
from people.views.account import add_token
from runs.models.published import known_agents
from runs.views.conversation import conversation
from runs.views.run import run

urlpatterns = [
    path("api/v1/", api.urls),
    path("", include("console.dashboard.urls")),
    path("live/stream", live.stream, name="live_stream"),
    path("search/", search, name="search"),
    path("", include("approvals.slack.urls")),
    path("", include("people.urls")),
    path("people/tokens/add/", add_token, {"known_agents": known_agents}, name="add_token"),
    path("accounts/away/", away, name="away"),
    path("people/absences/", absences, name="absences"),
    path("people/absences/<int:user_id>/", away, name="absence"),
    path("", include("evaluation.urls")),
    path("approvals/", include("approvals.urls")),
    path("runs/<slug:run_id>/", run, {"backends": BACKENDS}, name="run"),
    path("runs/<slug:run_id>/conversation/", conversation, {"backends": BACKENDS}, name="run_conversation"),
    path("runs/<slug:run_id>/", include("runs.urls")),
    path("audit/", include("console.audit.urls")),
    path("policies/", include("approvals.policies.urls")),
    path("notifications/", include("approvals.notifications.urls")),
]

handler400 = "console.errors.bad_request"
handler404 = "console.errors.not_found"
handler500 = "console.errors.server_error"
