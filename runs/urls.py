"""The routes of one run's pages. `console.urls` has the two that it gives the gate."""

from django.urls import path

from runs.views import children, compare, fork, live, step, undo, waterfall, workspace

urlpatterns = [
    path("waterfall/", waterfall.waterfall, name="run_waterfall"),
    path("stream", live.stream, name="run_stream"),
    path("drafts/stream", live.drafts, name="run_drafts"),
    path("children/", children.children, name="run_children"),
    path("steps/<int:number>/", step.step, name="run_step"),
    path("steps/<int:number>/changes/", workspace.changes, name="run_step_changes"),
    path("workspace/", workspace.browse, name="run_workspace"),
    path("workspace/download/", workspace.download, name="run_workspace_download"),
    path("events/<int:seq>/<str:field>/", step.event_value, name="run_value"),
    path("files/<slug:sha256>/", step.file, name="run_file"),
    path("fork/", fork.fork, name="fork_run"),
    path("undo/", undo.undo, name="undo_run"),
    path("compare/", compare.compare, name="compare_runs"),
]
