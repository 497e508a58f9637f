"""Who visits a seeded installation, and what has to be made just before they do."""

from django.conf import settings
from django.test import Client

from approvals.absences.changing import set_away
from approvals.absences.periods import Period
from approvals.answering import drafts
from approvals.audit import verify_jobs
from approvals.models import Approval, Channel
from approvals.notifications import destinations
from benchmarks.pages import specimens
from people.accounts import add_user, find_group, find_user
from people.models import AgentTeam, VerifyJob
from people.roles import COMMAND_LINE
from people.signin import link_for
from people.signin.passwords import RESET_LINKS
from people.tokens import add_token
from runs.journal import Journal

NAMED = {"admin": "ada", "requester": "user3", "approver": "console0", "absent": "fin", "agent": "bot"}


def invite(consoles, approval, address):
    """Gives each visitor's headers, and the further ids that addresses need."""
    for number in range(consoles):
        roles = ["approver"] if number % 2 == 0 else ["approver", "operator"]
        add_user(COMMAND_LINE, f"console{number}", roles=roles, groups=["finance"])
    names = {*NAMED.values(), *(f"console{number}" for number in range(consoles))}
    headers = {name: {"Cookie": _signed_in(name)} for name in names}
    for role, name in NAMED.items():
        headers[role] = headers[name] | {"Authorization": f"Bearer {add_token(COMMAND_LINE, name)}"}
    ada, special = find_user("ada"), specimens.special()
    patch = Approval.objects.get(id=special["patch"])
    special["patch_draft"] = drafts.propose(ada.as_actor(), patch, {"name": "settings.py", "limit": 3}, "Less.").id
    set_away(COMMAND_LINE, "fin", "console1", Period.read("tomorrow"))
    verification = verify_jobs.request(ada.as_actor()).id
    VerifyJob.objects.update(key=None)  # Or a worker would check a million events beside the visitors.
    edit = drafts.propose(ada.as_actor(), Approval.objects.get(id=approval), {"order": "1004", "amount": 400}, "Less.")
    webhook, _ = destinations.add(COMMAND_LINE, Channel.WEBHOOK, f"{address}/healthz", events=["run.paused"])
    pending = Approval.objects.filter(state="pending").order_by("urgent_at")[:consoles]
    ids = {"draft": edit.id, "destination": webhook.id, "person": ada.pk, "group": find_group("finance").pk}
    *_, forgetful, token, _ = RESET_LINKS.path_for(find_user("user0")).split("/")
    ids |= {"forgetful": forgetful, "token": token, "verification": verification, "absent": find_user("fin").pk}
    return headers | {"stranger": {}}, ids | special | {"watched": list(pending.values_list("id", "run"))}


def invite_to_team(team):
    """Gives the headers of an admin, and of an operator and an approver in one team. And an order of that team's."""
    add_user(COMMAND_LINE, "member", roles=["operator", "approver"], groups=[team])
    add_user(COMMAND_LINE, "approver", roles=["approver"], groups=[team])
    headers = {
        visitor: {"Cookie": _signed_in(name), "Authorization": f"Bearer {add_token(COMMAND_LINE, name)}"}
        for visitor, name in {"member": "member", "approver": "approver", "admin": "ada"}.items()
    }
    agents = AgentTeam.objects.filter(team=team).values("agent")
    oldest = Approval.objects.filter(run__agent__in=agents).earliest("id").run
    return headers, Journal(oldest).created().data["context"]


def link(name):
    return link_for(find_user(name))


def _signed_in(name):
    client = Client(SERVER_NAME="127.0.0.1")
    client.get(link(name))
    return f"{settings.SESSION_COOKIE_NAME}={client.cookies[settings.SESSION_COOKIE_NAME].value}"
