"""Each parser of Sayso's own either reads a text or refuses it in words. It raises nothing else."""

import os
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given

from approvals.notifications.channels import mail, webhook
from approvals.pages.inputs import read_number
from approvals.policies import durations, files
from approvals.policies.conditions import syntax
from console import environment
from console.limits.bodies import BodyParser
from people.keys import parse_keys
from people.refusals import Refusal
from people.roles import parse_roles
from runs import typed as typed_by_people
from runs.paging import Paging
from tests.fuzzing.seeded import damaged, seeded, typed

POLICIES = (Path(__file__).parents[1] / "approvals/policies/example.yaml").read_text()


def as_setting(read):
    def parse(text):
        with mock.patch.dict(os.environ, SAYSO_IT=text.replace("\0", "")):
            return read("SAYSO_IT")

    return parse


def database(name):
    return environment.url(name, "postgresql") and environment.postgresql(environment.text(name), 10)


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
    "duration": (in_words(durations.seconds), typed("1", "2.5", " and ", "m", "weeks")),
    "number": (in_words(lambda text: text.strip() and read_number(text)), typed("1", "200", ",", ".", " ", "−")),
    "label": (typed_by_people.typed_label, typed("key", ":", "=")),
    "cursor": (lambda text: Paging(cursor=text).after, typed()),
    "role": (lambda text: parse_roles([text]), typed("admin")),
    "key": (lambda text: parse_keys([text]), damaged("A" * 43 + "=")),
    "body": (lambda text: BodyParser().parse_body(SimpleNamespace(body=text.encode())), damaged('{"a": [1, "b"]}')),
    "mail address": (mail.check, damaged("finance@sayso.test")),
    "webhook address": (webhook.check, damaged("https://me:pw@[::1]:8443/hook?a=b")),
    "seconds setting": (as_setting(lambda name: environment.seconds(name, 1, least=1)), typed()),
    "count setting": (as_setting(lambda name: environment.count(name, 1)), typed()),
    "Redis setting": (as_setting(environment.redis_url), damaged("rediss://:pw@[::1]:6379/0?ssl_ca_certs=ca.pem")),
    "database setting": (as_setting(database), damaged("postgresql://me:pw@[::1]:5432/sayso?sslmode=require")),
}


@pytest.mark.parametrize("name", PARSERS)
def test_text_is_read_or_refused_in_words(name):
    parse, texts = PARSERS[name]

    @seeded(40)
    @given(texts)
    def attempt(text):
        with suppress(Refusal, syntax.BadCondition):
            parse(text)

    attempt()
