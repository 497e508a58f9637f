"""The policy pages."""

from django.urls import path

from approvals.policies.views import editing, insights, review, trial

urlpatterns = [
    path("", editing.policies, name="policies"),
    path("edit/", editing.edit, name="policy_edit"),
    path("check/", editing.check, name="policy_check"),
    path("move/", editing.move, name="policy_move"),
    path("remove/", editing.remove, name="policy_remove"),
    path("review/", review.review, name="policy_review"),
    path("import/", editing.import_file, name="policy_import"),
    path("export/", editing.export, name="policy_export"),
    path("try/", trial.trial, name="policy_trial"),
    path("health/", insights.health, name="policy_health"),
    path("suggestions/", insights.suggested, name="policy_suggestions"),
    path("versions/", editing.versions, name="policy_versions"),
    path("versions/<int:number>/", editing.version, name="policy_version"),
    path("versions/<int:number>/export/", editing.export, name="policy_export"),
    path("versions/<int:number>/restore/", editing.restore, name="policy_restore"),
]
