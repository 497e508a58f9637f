"""The dashboard's routes."""

from django.urls import path

from console.dashboard import agents, holding, overview, together, tools, workers
from runs.pages import listing

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("runs/", listing.runs, name="runs"),
    path("runs/new/", listing.start, name="start_run"),
    path("runs/bulk/", together.together, name="operate_together"),
    path("agents/", agents.agents, name="agents"),
    path("agents/<slug:name>/", agents.agent, name="agent"),
    path("tools/", tools.tools, name="tools"),
    path("tools/<slug:name>/", tools.tool, name="tool"),
    path("tools/<slug:name>/loosen/", tools.loosen, name="loosen_tool"),
    path("workers/", workers.workers, name="workers"),
    *(
        path(f"{page}s/<slug:name>/{view.__name__}/", view, {"page": page}, name=f"{view.__name__}_{page}")
        for page in ("agent", "tool")
        for view in (holding.hold, holding.release)
    ),
]
