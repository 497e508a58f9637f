"""The policy pages."""

from django.urls import path

from approvals.policies.editor import checkup, editing, exchange, listing, review, suggested, trial, versions

urlpatterns = [
    path("", listing.policies, name="policies"),
    path("edit/", editing.edit, name="policy_edit"),
    path("check/", editing.check, name="policy_check"),
    path("move/", listing.move, name="policy_move"),
    path("remove/", listing.remove, name="policy_remove"),
    path("review/", review.review, name="policy_review"),
    path("import/", exchange.import_file, name="policy_import"),
    path("export/", exchange.export, name="policy_export"),
    path("try/", trial.trial, name="policy_trial"),
    path("health/", checkup.health, name="policy_health"),
    path("suggestions/", suggested.suggested, name="policy_suggestions"),
    path("versions/", versions.versions, name="policy_versions"),
    path("versions/<int:number>/", versions.version, name="policy_version"),
    path("versions/<int:number>/export/", exchange.export, name="policy_export"),
    path("versions/<int:number>/restore/", versions.restore, name="policy_restore"),
]
