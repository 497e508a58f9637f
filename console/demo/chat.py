"""The shop's support chat. Its page's script and its scripted model are those of `examples/support_chat`."""

import runpy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from pydantic import BaseModel, ValidationError

from console.demo.tools import get_order, refund
from people import tokens
from people.roles import COMMAND_LINE, Actor
from runs.chat.tokens import ChatTerms, issue
from runs.journal import Erased
from sayso import Agent
from sayso.exceptions import Invalid

AGENT = "shop_chat"
INSTRUCTIONS = """You talk to a customer of a shop that sells coffee equipment. Look an order up before you refund it.
Say that a manager must approve the refund. If it is rejected, say so without repeating the manager's reason."""
_PACKAGE = Path(__file__).resolve().parents[1]
_IN_WHEEL = _PACKAGE / "support_chat"
_EXAMPLE = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent / "examples" / "support_chat"


def agent(model: Any = None) -> Agent:
    return Agent(
        AGENT,
        model=model or runpy.run_path(str(_EXAMPLE / "script.py"))["model"],
        description="talks to customers on the shop's page. Try “Please refund order 1008”",
        instructions=INSTRUCTIONS,
        tools=[get_order, refund],
        stream=True,
    )


def page_file(request: HttpRequest, name: str, media_type: str) -> HttpResponse:
    return HttpResponse((_EXAMPLE / name).read_bytes(), content_type=f"{media_type}; charset=utf-8")


class _Asked(BaseModel):
    continues: str | None


@csrf_exempt  # Another site could not read the token, and asking for one starts nothing.
@require_POST
def chat_token(request: HttpRequest) -> HttpResponse:
    """Do what a shop's own server would: give the page a token for its earlier conversation, or else for a new one."""
    terms = ChatTerms(AGENT, context={"customer": "the demo's visitor"})
    try:
        continues = _Asked.model_validate_json(request.body).continues
        secret, _ = issue(_issuer(), replace(terms, continues=continues))
    except (ValidationError, Invalid, Erased):  # The browser may remember a demo whose data has been deleted.
        continues, (secret, _) = None, issue(_issuer(), terms)
    return JsonResponse({"token": secret, "sayso": "", "continues": continues})


def _issuer() -> Actor:
    while (actor := tokens.authenticate(_api_token())) is None:  # The visitor is an admin, and may have revoked it.
        _api_token.cache_clear()
    return actor


@cache
def _api_token() -> str:
    return tokens.add_token(COMMAND_LINE, "help-desk", agents=[AGENT], days=1, note="The shop's chat")
