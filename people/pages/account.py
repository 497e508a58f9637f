"""One's own account."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from people import accounts
from people.signin import actor_of, sessions, user_of


def mine(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    context = {
        "person": user,
        "tokens": user.tokens.filter(revoked_at=None).order_by("-id"),
        "until": request.session.get_expiry_date(),
        "sso": settings.SAYSO_OIDC,
    }
    return render(request, "account/mine.html", context)


@require_POST
def sign_out_elsewhere(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    accounts.end_sessions(actor, actor.name, reason="signed out of other browsers")
    sessions.keep(request)
    messages.success(request, "Your other browsers are signed out.")
    return redirect("account")
