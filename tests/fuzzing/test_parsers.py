"""Each parser of Sayso's own either reads a text or refuses it in words. It raises nothing else."""

import os
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from django.test import RequestFactory, override_settings
from hypothesis import given

from approvals.audit import export, seals
from approvals.audit.search import TimeRange
from approvals.edit_form import read_number
from approvals.notifications.channels import mail, webhook
from approvals.policies import files, options
from approvals.policies.conditions import syntax
from console import environment
from console.api import BodyParser
from console.operations import retention
from console.settings import read_provider
from evaluation.cases import files as case_files
from people.keys import parse_keys
from people.roles import parse_roles
from people.signin.sessions import client_address
from runs.schemas import typed_label
from runs.selectors.access import Paging
from runs.views.base import whole_number
from sayso.exceptions import DefinitionError, Refusal, ToolError
from sayso.remote import http
from tests.fuzzing.seeded import damaged, seeded, typed

POLICIES = (Path(__file__).parents[1] / "approvals/policies/example.yaml").read_text()
CASE = (Path(__file__).parents[2] / "console/demo/cases/refund-a-chipped-mug.yaml").read_text()
SEAL = f"sayso-seal-1 2031-01-31T09:00:00Z 412 {'a' * 64} {'A' * 86}=="
EXPORT = '{"details": {}}\n' + export.FORMATS["jsonl"].signature_line("A" * 86 + "==").decode()
KEY = f"MCowBQYDK2VwAyEA{'A' * 43}="


def as_setting(read):
    def parse(text):
        with mock.patch.dict(os.environ, SAYSO_IT=text.replace("\0", "")):
            return read("SAYSO_IT")

    return parse


def database(name):
    return environment.url(name, "postgresql") and environment.postgresql(environment.text(name), 10)


def roles_setting(text):
    provider = {"SAYSO_OIDC_ISSUER": "https://id.sayso.test", "SAYSO_OIDC_CLIENT_ID": "sayso"}
    with mock.patch.dict(os.environ, provider, SAYSO_OIDC_ROLES=text.replace("\0", "")):
        return read_provider()


def forwarded(text):
    with override_settings(SAYSO_PUBLIC_URL="https://sayso.test"):
        return client_address(RequestFactory().get("/", headers={"X-Forwarded-For": text}))


def application_answer(text):
    for status in (200, 409):
        with suppress(ToolError, http.RemoteFailure):
            http.parse_reconcile_answer(http.HttpAnswer("app", status, "", None, text.encode()).result(writes=True))


def in_words(parse):
    """These refuse with a `ValueError`, which must then be their own and not one of Python's."""

    def checked(text):
        try:
            parse(text)
        except ValueError as error:
            if not str(error).endswith("."):
                raise

    return checked


PARSERS = {
    "policy file": (files.parse, damaged(POLICIES)),
    "condition": (syntax.tree, damaged('args.amount > 5.5 && run.labels["a"] in ["x", \'y\'] || !has(args.b)')),
    "duration": (in_words(options.parse_duration), typed("1", "2.5", " and ", "m", "weeks")),
    "number": (in_words(lambda text: text.strip() and read_number(text)), typed("1", "200", ",", ".", " ", "−")),
    "label": (typed_label, typed("key", ":", "=")),
    "cursor": (lambda text: Paging(cursor=text).after, typed()),
    "role": (lambda text: parse_roles([text]), typed("admin")),
    "key": (lambda text: parse_keys([text]), damaged("A" * 43 + "=")),
    "body": (lambda text: BodyParser().parse_body(SimpleNamespace(body=text.encode())), damaged('{"a": [1, "b"]}')),
    "mail address": (mail.check, damaged("finance@sayso.test")),
    "webhook address": (webhook.check, damaged("https://me:pw@[::1]:8443/hook?a=b")),
    "case file": (lambda text: list(case_files.parse(text, Path("a.yaml"))), damaged(CASE)),
    "span of time": (lambda text: TimeRange.read(text, ""), damaged("2031-01-31T09:00+01:00")),
    "period": (retention.read_period, typed("90", "y", "forever")),
    "number in an address": (lambda text: whole_number("step", text), typed("1", ",000")),
    "seal": (lambda text: list(seals.read(text, "it")), damaged(SEAL)),
    "export": (lambda text: export.check(text.encode().splitlines(True), seals.public_key()), damaged(EXPORT)),
    "public key": (seals.read_public_key, damaged(f"-----BEGIN PUBLIC KEY-----\n{KEY}\n-----END PUBLIC KEY-----")),
    "application's answer": (application_answer, damaged('{"summary": "a", "happened": true, "error": "b"}')),
    "tool's address": (lambda text: http.check_url("url", text), damaged("https://me:pw@[::1]:8443/a?b=c")),
    "forwarded address": (forwarded, damaged("10.0.0.1, ::ffff:1.2.3.4%eth0")),
    "roles setting": (roles_setting, damaged("cn=a,dc=b=admin; *=requester,viewer")),
    "seconds setting": (as_setting(lambda name: environment.seconds(name, 1, least=1)), typed()),
    "count setting": (as_setting(lambda name: environment.count(name, 1)), typed()),
    "Redis setting": (as_setting(environment.redis_url), damaged("rediss://:pw@[::1]:6379/0?ssl_ca_certs=ca.pem")),
    "database setting": (as_setting(database), damaged("postgresql://me:pw@[::1]:5432/sayso?sslmode=require")),
}


@pytest.mark.parametrize("name", PARSERS)
def test_text_is_read_or_refused_in_words(db, name):
    parse, texts = PARSERS[name]

    @seeded(25)
    @given(texts)
    def attempt(text):
        with suppress(Refusal, syntax.InvalidCondition, DefinitionError):
            parse(text)

    attempt()
