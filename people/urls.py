"""The routes for signing in and for managing people."""

from django.urls import path

from people.pages import account, authenticator, entrance, groups, listing, passwords, person, tokens

urlpatterns = [
    path("accounts/", account.mine, name="account"),
    path("accounts/login/", entrance.sign_in, name="account_login"),
    path("accounts/code/", entrance.give_code, name="account_code"),
    path("accounts/logout/", entrance.sign_out, name="account_logout"),
    path("accounts/logout/elsewhere/", account.sign_out_elsewhere, name="sign_out_elsewhere"),
    path("accounts/inactive/", entrance.inactive, name="account_inactive"),
    path("accounts/link/<int:user_id>/<slug:token>/", entrance.follow_link, name="sign_in_link"),
    path("accounts/sso/", entrance.to_provider, name="sso"),
    path("accounts/sso/callback/", entrance.from_provider, name="sso_callback"),
    path("accounts/password/", passwords.change, name="account_change_password"),
    path("accounts/password/forgotten/", passwords.forgotten, name="forgotten_password"),
    path("accounts/password/<int:user_id>/<slug:token>/", passwords.reset, name="reset_password"),
    path("accounts/authenticator/", authenticator.set_up, name="set_up_authenticator"),
    path("accounts/authenticator/remove/", authenticator.remove, name="remove_authenticator"),
    path("people/", listing.everyone, name="people"),
    path("people/add/", person.add, name="add_person"),
    path("people/<int:user_id>/", person.show, name="person"),
    path("people/<int:user_id>/<slug:change>/", person.change_access, name="change_access"),
    path("people/groups/", groups.listing, name="groups"),
    path("people/groups/<int:group_id>/", groups.show, name="group"),
    path("people/tokens/", tokens.listing, name="tokens"),
    path("people/tokens/add/", tokens.add, name="add_token"),
    path("people/tokens/<slug:prefix>/revoke/", tokens.revoke, name="revoke_token"),
    path("people/sign-in/", listing.rules, name="sign_in_rules"),
]
