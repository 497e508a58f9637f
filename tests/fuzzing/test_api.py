"""Schemathesis, in process, against every operation in the OpenAPI document."""

from collections import Counter

import schemathesis
from django.core.wsgi import get_wsgi_application
from hypothesis import given
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from people.roles import COMMAND_LINE
from people.tokens import add_token
from tests.fuzzing.seeded import FACTOR, seeded

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
REAL_NAMES = {"group": "finance", "user": "abe", "agent": "goodwill"}
REAL_FIELDS = {"step": [1, 2], "decision": ["approve", "edit", "reject"]}


def made_real(case, ids, choice):
    """Generated ids and names match nothing, so left alone most requests would end at a 404."""
    for name, generated in (case.path_parameters or {}).items():
        subject = case.path.split("/")[3].removesuffix("s") if name == "id" else name
        case.path_parameters[name] = (ids | REAL_NAMES).get(subject, generated)
    if isinstance(case.body, dict) and case.path.endswith("/runs"):
        case.body["agent"] = "goodwill"
    for name, values in REAL_FIELDS.items():
        if isinstance(case.body, dict) and name in case.body:
            case.body[name] = values[choice % len(values)]


def test_no_request_gets_a_server_error_or_an_answer_that_the_document_does_not_describe(world, api):
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", get_wsgi_application())
    headers, statuses = {"Authorization": f"Bearer {add_token(COMMAND_LINE, 'ada')}"}, Counter()
    outside = {"Authorization": f"Bearer {add_token(COMMAND_LINE, 'rae')}"}
    ended, ids = world.fresh(), world.fresh()  # A stream is read to its end, so its run must have one.
    assert api("ada").post(f"/runs/{ended['run']}/cancel").status_code == 200

    for operation in (each.ok() for each in schema.get_all_operations()):
        modes = [GenerationMode.POSITIVE, GenerationMode.NEGATIVE] if FACTOR > 1 else [GenerationMode.POSITIVE]

        @seeded(4)
        @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]), st.integers(0, 3))
        def send(case, choice):
            if choice < 3:
                made_real(case, ended if case.path.endswith("/stream") else ids, choice)
            response = case.call(headers=outside if "/actions" in case.path else headers)
            case.validate_response(response, checks=CHECKS)
            statuses[response.status_code] += 1
            if case.method != "GET" and response.status_code < 300:
                ids.update(world.fresh())

        send()

    print(f"Answers by status: {dict(sorted(statuses.items()))}")
    assert {200, 404, 422} <= statuses.keys()
    assert statuses[401] < statuses.total() / 10
