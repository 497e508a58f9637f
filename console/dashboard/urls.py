"""The dashboard's routes."""

from django.urls import path, register_converter
from django.urls.converters import SlugConverter

from console import narrowing
from console.dashboard import schedules, views
from runs.views import listing


class ToolName(SlugConverter):
    """Matches the name of an agent, a tool, or a tool's undo."""

    regex = r"[-a-zA-Z0-9_]+(?:\.undo)?"


register_converter(ToolName, "tool")

urlpatterns = [
    path("", views.overview, name="overview"),
    path("team/", narrowing.narrow, name="narrow"),
    path("runs/", listing.runs, name="runs"),
    path("runs/new/", listing.start, name="start_run"),
    path("runs/bulk/", views.bulk_operate, name="operate_together"),
    path("agents/", views.agents, name="agents"),
    path("agents/<slug:name>/", views.agent, name="agent"),
    path("schedules/<slug:id>/pause/", schedules.pause, name="pause_schedule"),
    path("schedules/<slug:id>/resume/", schedules.resume, name="resume_schedule"),
    path("schedules/<slug:id>/run/", schedules.run_now, name="run_schedule"),
    path("tools/", views.tools, name="tools"),
    path("tools/<tool:name>/", views.tool, name="tool"),
    path("tools/<tool:name>/loosen/", views.loosen, name="loosen_tool"),
    path("workers/", views.workers, name="workers"),
    *(
        path(f"{page}s/<tool:name>/{view.__name__}/", view, {"page": page}, name=f"{view.__name__}_{page}")
        for page in ("agent", "tool")
        for view in (views.hold, views.release)
    ),
]
