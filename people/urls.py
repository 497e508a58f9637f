"""The routes for signing in and for managing people."""

from allauth.account import views as account
from django.urls import path

from people import signin

urlpatterns = [
    path("accounts/login/", account.login, name="account_login"),
    path("accounts/logout/", account.logout, name="account_logout"),
    path("accounts/inactive/", account.account_inactive, name="account_inactive"),
    path("accounts/password/", account.password_change, name="account_change_password"),
    path("accounts/link/<int:user_id>/<slug:token>/", signin.follow_link, name="sign_in_link"),
]
