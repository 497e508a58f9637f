"""The audit trail's routes."""

from django.urls import path

from console.audit import views

urlpatterns = [
    path("", views.search, name="audit"),
    path("evidence/", views.evidence, name="audit_evidence"),
    path("export/", views.export, name="audit_export"),
    path("seal/", views.seal, name="audit_seal"),
    path("retention/", views.periods, name="audit_retention"),
    path("runs/<slug:run_id>/", views.trail, name="audit_run"),
    path("runs/<slug:run_id>/<int:seq>/", views.execution, name="audit_execution"),
]
