"""Every route. Django's admin site is not mounted, so nothing goes round the journal."""

from allauth.account import views as account
from django.urls import include, path

from console import pages
from console.api import api
from people import signin
from runs.pages import listing, run

urlpatterns = [
    path("api/v1/", api.urls),
    path("", pages.overview, name="overview"),
    path("approvals/", include("approvals.pages.urls")),
    path("runs/", listing.runs, name="runs"),
    path("runs/new/", listing.start, name="start_run"),
    path("runs/<slug:run_id>/", run.run, name="run"),
    path("audit/", pages.audit, name="audit"),
    path("policies/", include("approvals.policies.urls")),
    path("notifications/", include("approvals.notifications.urls")),
    path("accounts/login/", account.login, name="account_login"),
    path("accounts/logout/", account.logout, name="account_logout"),
    path("accounts/inactive/", account.account_inactive, name="account_inactive"),
    path("accounts/password/", account.password_change, name="account_change_password"),
    path("accounts/link/<int:user_id>/<slug:token>/", signin.follow_link, name="sign_in_link"),
]

handler400 = "console.errors.bad_request"
handler404 = "console.errors.not_found"
handler500 = "console.errors.server_error"
