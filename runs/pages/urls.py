"""The routes of one run's pages."""

from django.urls import path

from runs.pages import children, comparing, forking, run, step, thread, values, waterfall

urlpatterns = [
    path("", run.run, name="run"),
    path("waterfall/", waterfall.waterfall, name="run_waterfall"),
    path("conversation/", thread.thread, name="run_conversation"),
    path("children/", children.children, name="run_children"),
    path("steps/<int:number>/", step.step, name="run_step"),
    path("events/<int:seq>/<str:field>/", values.event_value, name="run_value"),
    path("fork/", forking.fork, name="fork_run"),
    path("compare/", comparing.compare, name="compare_runs"),
]
