import json
from datetime import UTC, datetime, timedelta

import pytest
from sayso_client import BadSignature, verify_webhook
from standardwebhooks import Webhook

SECRET = "whsec_" + "a" * 32
BODY = json.dumps({"type": "action.decided", "run": "r", "approval": None, "action": "a", "labels": {}, "url": "u"})


def signed(age=0, secret=SECRET):
    at = datetime.now(UTC) - timedelta(minutes=age)
    signature = Webhook(secret).sign("event-1", at, BODY)
    return {"Webhook-Id": "event-1", "Webhook-Timestamp": str(int(at.timestamp())), "Webhook-Signature": signature}


def test_only_a_fresh_request_with_the_right_signature_is_believed():
    event = verify_webhook(f"{SECRET}\n", BODY.encode(), signed())
    assert (event.id, event.type, event.action) == ("event-1", "action.decided", "a")
    for body, headers in [
        (BODY + " ", signed()),
        (b"\xff", signed()),
        (BODY, signed(age=10)),
        (BODY, signed(secret="whsec_" + "b" * 32)),
        (BODY, signed() | {"Webhook-Signature": "nonsense"}),
        (BODY, {}),
    ]:
        with pytest.raises(BadSignature):
            verify_webhook(SECRET, body, headers)
