"""The address that Slack sends signed requests to, and the pages on which a person links their Slack account."""

import json

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST

from approvals.notifications.channels.common import Undelivered
from approvals.notifications.channels.slack import is_set_up
from approvals.slack import commands, interactions, linking
from people.models import User
from people.roles import Role
from people.signin import actor_of, sessions, user_of
from sayso.exceptions import Conflict, Invalid, NotFound, Throttled


@csrf_exempt
@login_not_required
def receive(request: HttpRequest) -> HttpResponse:
    """Take a click, a modal or a command. Only Slack's signature counts, and never a session."""
    if not settings.SAYSO_SLACK_SIGNING_SECRET:
        raise NotFound("There is nothing at this address.")
    if not _is_signed(request):
        return HttpResponse("Slack's signature is missing, wrong or over five minutes old.", "text/plain", 401)
    form = QueryDict(request.body)
    if "payload" in form:
        answer = interactions.handle(json.loads(str(form["payload"])))
    else:  # Slack also checks the certificate from time to time, with neither.
        answer = commands.handle(form.dict()) if "command" in form else {}
    return JsonResponse(answer) if answer else HttpResponse()


def _is_signed(request: HttpRequest) -> bool:
    from slack_sdk.signature import SignatureVerifier

    if request.method != "POST" or request.content_type != "application/x-www-form-urlencoded":
        return False
    return SignatureVerifier(settings.SAYSO_SLACK_SIGNING_SECRET).is_valid_request(request.body, request.headers)


@require_http_methods(["GET", "POST"])
def link(request: HttpRequest) -> HttpResponse:
    """Explain linking, and on POST show the code to give to the app."""
    if detour := _confirm_identity(request):
        return detour
    if request.method == "GET":
        return render(request, "account/link_slack.html")
    try:
        code, pending = linking.new_code(user_of(request), sessions.public_link(request, reverse("confirm_slack")))
    except (Conflict, Throttled) as refusal:
        return render(request, "account/link_slack.html", {"problem": refusal}, status=refusal.status)
    except Undelivered as failure:
        problem = f"{failure} Try again in a few minutes. If it goes on, tell an admin."
        return render(request, "account/link_slack.html", {"problem": problem}, status=424)
    shown = {"command": f"{commands.COMMAND} link {code}", "pending": pending, "minutes": linking.MINUTES}
    return render(request, "account/link_slack.html", shown)


@require_http_methods(["GET", "POST"])
def confirm(request: HttpRequest) -> HttpResponse:
    """Show whose Slack account the app's link was given to, and on POST link it."""
    if detour := _confirm_identity(request):
        return detour
    user, secret = user_of(request), request.GET.get("key", "")
    try:
        if request.method == "GET":
            return render(request, "account/confirm_slack.html", {"pending": linking.awaiting(user, secret)})
        account = linking.confirm(user, secret, sessions.client_address(request))
    except (Conflict, Invalid) as refusal:
        return render(request, "account/link_slack.html", {"problem": refusal}, status=refusal.status)
    messages.success(request, f"Your Slack account, {account.name or account.member}, is linked.")
    return redirect("account")


def _confirm_identity(request: HttpRequest) -> HttpResponse | None:
    """Ask for a recent sign-in, since a linked account outlasts the session and can decide."""
    if not is_set_up():
        raise NotFound("Slack is not set up here.")
    return None if sessions.is_confirmed(request) else redirect(sessions.sign_in_again(request.get_full_path()))


@require_POST
def unlink(request: HttpRequest, user_id: int | None = None) -> HttpResponse:
    """Unlink one's own Slack account, or as an admin someone else's."""
    actor = actor_of(request)
    if user_id is not None:
        actor.require(Role.ADMIN, "manage people")
    user = user_of(request) if user_id is None else get_object_or_404(User, pk=user_id)
    try:
        linking.unlink(actor, user.username)
        messages.success(request, f"The Slack account of {user.username} is unlinked.")
    except Conflict as refusal:
        messages.error(request, str(refusal))
    return redirect("account") if user_id is None else redirect("person", user_id)
