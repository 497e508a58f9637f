"""The routes under /approvals/."""

from django.urls import path

from approvals.views import approval, batch, delays, editing, grants, queue

urlpatterns = [
    path("", queue.queue, name="approvals"),
    path("count/", queue.count_waiting, name="count_waiting"),
    path("together/", batch.ticked, name="decide_together"),
    path("grants/", grants.grants, name="grants"),
    path("grants/<slug:grant_id>/", grants.grant, name="grant"),
    path("delayed-calls/", delays.delayed, name="delayed_calls"),
    path("batches/<slug:batch_id>/", batch.batch, name="batch"),
    path("<slug:approval_id>/", approval.approval, name="approval"),
    path("<slug:approval_id>/files/<int:which>/", approval.attachment, name="attachment"),
    path("<slug:approval_id>/file/<slug:which>/", approval.attachment, name="approval_file"),
    path("<slug:approval_id>/values/<slug:run_id>/<int:seq>/<str:field>/", approval.value, name="approval_value"),
    path("<slug:approval_id>/diff/", approval.diff, name="approval_diff"),
    path("<slug:approval_id>/diff/edited/", approval.diff, {"edited": True}, name="edited_diff"),
    path("<slug:approval_id>/review/<slug:draft_id>/diff/", editing.draft_diff, name="draft_diff"),
    path("<slug:approval_id>/grant/", grants.give, name="give_grant"),
    path("<slug:approval_id>/edit/", editing.edit, name="edit"),
    path("<slug:approval_id>/edit/<slug:draft_id>/", editing.edit, name="edit_draft"),
    path("<slug:approval_id>/review/<slug:draft_id>/", editing.review, name="review_edit"),
]
