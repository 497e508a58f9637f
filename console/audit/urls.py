"""The audit trail's routes."""

from django.urls import path

from console.audit.pages import evidence, periods, run, search

urlpatterns = [
    path("", search.search, name="audit"),
    path("evidence/", evidence.evidence, name="audit_evidence"),
    path("export/", evidence.export, name="audit_export"),
    path("seal/", evidence.seal, name="audit_seal"),
    path("retention/", periods.periods, name="audit_retention"),
    path("runs/<slug:run_id>/", run.trail, name="audit_run"),
    path("runs/<slug:run_id>/<int:seq>/", run.execution, name="audit_execution"),
]
