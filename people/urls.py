"""The routes for signing in and for managing people."""

from django.urls import path

from people.views import account, login, manage, passkeys

urlpatterns = [
    path("accounts/", account.show_account, name="account"),
    path("accounts/login/", login.sign_in, name="account_login"),
    path("accounts/login/challenge/", login.passkey_challenge, name="passkey_challenge"),
    path("accounts/code/", login.enter_code, name="account_code"),
    path("accounts/logout/", login.sign_out, name="account_logout"),
    path("accounts/logout/elsewhere/", account.sign_out_elsewhere, name="sign_out_elsewhere"),
    path("accounts/inactive/", login.inactive, name="account_inactive"),
    path("accounts/link/<int:user_id>/<slug:token>/", login.sign_in_by_link, name="sign_in_link"),
    path("accounts/sso/", login.sso_start, name="sso"),
    path("accounts/sso/callback/", login.sso_callback, name="sso_callback"),
    path("accounts/password/", login.change_password, name="account_change_password"),
    path("accounts/password/forgotten/", login.forgotten_password, name="forgotten_password"),
    path("accounts/password/<int:user_id>/<slug:token>/", login.reset_password, name="reset_password"),
    path("accounts/authenticator/", account.set_up_authenticator, name="set_up_authenticator"),
    path("accounts/authenticator/remove/", account.remove_authenticator, name="remove_authenticator"),
    path("accounts/passkeys/add/", passkeys.add_passkey, name="add_passkey"),
    path("accounts/passkeys/add/options/", passkeys.creation_options, name="passkey_creation_options"),
    path("accounts/passkeys/<int:passkey_id>/", passkeys.show_passkey, name="passkey"),
    path("accounts/passkeys/<int:passkey_id>/remove/", passkeys.remove_passkey, name="remove_passkey"),
    path("people/", manage.list_people, name="people"),
    path("people/add/", manage.add_person, name="add_person"),
    path("people/<int:user_id>/", manage.show_person, name="person"),
    path("people/<int:user_id>/<slug:change>/", manage.change_access, name="change_access"),
    path("people/groups/", manage.list_groups, name="groups"),
    path("people/groups/<int:group_id>/", manage.show_group, name="group"),
    path("people/tokens/", account.list_tokens, name="tokens"),
    path("people/tokens/<slug:prefix>/revoke/", account.revoke_token, name="revoke_token"),
    path("people/sign-in/", manage.sign_in_rules, name="sign_in_rules"),
]
