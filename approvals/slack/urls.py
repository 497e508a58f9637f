"""The routes for Slack. They are mounted at the site's root, ahead of those of `people`."""

from django.urls import path

from approvals.slack import views

urlpatterns = [
    path("slack/interactions", views.receive, name="slack_interactions"),
    path("accounts/slack/", views.link, name="link_slack"),
    path("accounts/slack/confirm/", views.confirm, name="confirm_slack"),
    path("accounts/slack/unlink/", views.unlink, name="unlink_slack"),
    path("people/<int:user_id>/unlink-slack/", views.unlink, name="unlink_slack"),
]
