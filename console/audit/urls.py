"""The audit trail's routes."""

from django.urls import path

from console.audit import verifying, views

urlpatterns = [
    path("", views.search, name="audit"),
    path("evidence/", views.evidence, name="audit_evidence"),
    path("export/", views.export, name="audit_export"),
    path("verify/", verifying.verifications, name="audit_verify"),
    path("verify/<slug:job_id>/", verifying.verification, name="audit_verification"),
    path("rights/", views.rights, name="audit_rights"),
    path("seal/", views.seal, name="audit_seal"),
    path("retention/", views.periods, name="audit_retention"),
    path("runs/<slug:run_id>/", views.trail, name="audit_run"),
    path("runs/<slug:run_id>/<int:seq>/", views.execution, name="audit_execution"),
]
