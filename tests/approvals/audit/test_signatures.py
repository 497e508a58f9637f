"""`sayso audit check` verifies passkey signatures from an export alone, even against whoever holds the export's key."""

import copy
import hashlib
import hmac
import json
from decimal import Decimal
from unittest.mock import patch

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.audit import export, seals
from approvals.audit.search import TimeRange
from approvals.audit.signatures import SignatureCheck
from approvals.statements import digest, digest_disclosed, disclose
from console.operations import erasure
from people.signin import passkeys
from runs import clock
from runs.control.forking import ForkOptions, fork
from runs.redaction import patterns
from runs.redaction.patterns import MASK
from sayso import File, Preview, codec, tool, workflow
from tests.support.passkeys import Device, b64, give_passkey
from tests.support.signing import policy, sign


@tool(secret=["pin"])
def wire(to: list[str], amount: Decimal, pin: str) -> str:
    """Send money."""
    return "sent"


@wire.preview
def _(to: list[str], amount: Decimal) -> Preview:
    return Preview(
        f"Wire {amount} €",
        changes={"Balance": (1000.5, 1000 - amount)},
        diff={"ledger.txt": ("one\n", f"one\n{to[0]}\n")},
        attachments=[File("invoice.txt", b"An invoice")],
    )


@workflow
def wiring(ctx, input):
    return ctx.call(wire, to=["josé@example.com", "Bo"], amount="1500.10", pin="4711")


def exported(sayso, *options):
    return [codec.loads(line) for line in sayso("audit", "export", *options).raw.splitlines()[:-1]]


def checked(rows):
    found = SignatureCheck()
    list(found.watching(export.FORMATS["jsonl"].line(row).encode() for row in rows))
    return found


def first(rows, kind):
    return next(row for row in rows if row["type"] == kind)


@pytest.fixture
def signed(engine):
    run = engine.run(wiring, policies=policy())
    sign(engine, "abe", give_passkey("abe"))
    return engine.work(run)


def test_the_command_checks_a_signature_with_no_database_after_its_passkey_is_gone(engine, signed, sayso, tmp_path):
    passkeys.reset(engine.cast.ada, "abe")
    file, key = tmp_path / "export.jsonl", tmp_path / "key.pem"
    key.write_text(seals.public_pem())
    file.write_bytes(sayso("audit", "export").raw)
    with CaptureQueriesContext(connection) as queries:
        done = sayso("audit", "check", file, "--key", key)
    assert len(queries) == 0
    assert (done.code, "signature fits: 1. Masked values, which could not be compared: 1." in done.out) == (0, True)

    forged = [codec.loads(line) for line in file.read_text().replace("1500.10", "15.00").splitlines()[:-1]]
    file.write_bytes(b"".join(export.signed(forged, export.FORMATS["jsonl"])))
    done = sayso("audit", "check", file, "--key", key)
    assert (bool(done.code), "The signature by abe" in done.out, "is good" in done.out) == (True, True, False)

    for options in (["--format", "csv"], ["--no-content"]):
        file.write_bytes(sayso("audit", "export", *options).raw)
        done = sayso("audit", "check", file, "--key", key)
        assert (done.code, "No passkey signature was checked" in done.err) == (0, True)


def test_every_alteration_of_a_signed_approval_is_found(signed, sayso):
    rows = exported(sayso)
    opened, vote, added = "approval.opened", "approval.decided", "passkey.added"
    alterations = [
        (opened, "details.args.amount", "15.00"),
        (opened, "details.args.amount", MASK),
        (opened, "details.args.to.1", "Eve"),
        (opened, "details.args.more", MASK),
        (opened, "details.args.pin", "0000"),
        (opened, "details.preview.changes.Balance.1", "999"),
        (opened, "details.preview.diff", {"ledger.txt": ["one\n", "two\n"]}),
        (opened, "details.preview.attachments.0.sha256", "0" * 64),
        (opened, "details.terms.version", 7),
        (opened, "summary", "Wire 15 €"),
        (opened, "tool", "refund"),
        (opened, "type", "other"),
        (vote, "actor", "fay"),
        (vote, "type", "other"),
        (vote, "details", {"decision": "approve"}),
        (vote, "details.signature.origin", "https://elsewhere.example"),
        (vote, "details.signature.chain_seq", 1),
        (vote, "details.signature.disclosure", None),
        (added, "subject", "fay"),
        (added, "details.public_key", b64(Device().public_key)),
    ]
    assert (checked(rows).good, checked(rows).problems) == (1, [])
    for kind, path, value in alterations:
        *way, last = [int(part) if part.isdecimal() else part for part in path.split(".")]
        holder = first(altered := copy.deepcopy(rows), kind)
        for part in way:
            holder = holder[part]
        holder[last] = value
        assert checked(altered).problems, (kind, path)


def test_stripping_the_demand_along_with_the_signature_is_found_by_the_saved_policy(signed, sayso):
    rows = exported(sayso)
    del first(rows, "approval.opened")["details"]["terms"]["confirm"]
    del first(rows, "approval.decided")["details"]["signature"]
    assert "had to be signed" in checked(rows).problems[0]


def test_a_passkey_that_had_been_removed_signs_for_nobody(signed, sayso):
    rows = exported(sayso)
    added = first(rows, "passkey.added")
    first(rows, "approval.decided")["details"]["signature"]["chain_seq"] = added["seq"] + 1
    rows.insert(rows.index(added) + 1, added | {"type": "passkey.removed", "seq": added["seq"] + 1})
    assert "does not show as theirs" in checked(rows).problems[0]


def test_a_pattern_that_is_added_later_hides_its_values_and_the_rest_still_checks(engine, signed, sayso):
    patterns.add(engine.cast.ada, r"\w+@example\.com")
    rows = exported(sayso)
    found, of_run = checked(rows), json.dumps([row["details"] for row in rows if row["run"]], ensure_ascii=False)
    assert (found.good, found.hidden, found.problems, "josé" in of_run, '"4711"' in of_run) == (1, 3, [], False, False)
    first(rows, "approval.opened")["details"]["args"]["to"][1] = "Eve"
    assert checked(rows).problems


def test_an_export_that_begins_between_two_votes_brings_what_they_need(engine, sayso):
    devices = give_passkey("abe"), give_passkey("fay")
    engine.run(wiring, policies=policy("quorum: 2"))
    sign(engine, "abe", devices[0])
    engine.move_clock(hours=1)
    since = clock.now()
    sign(engine, "fay", devices[1])
    engine.work()
    found = checked(exported(sayso, "--since", since))
    assert (found.good, found.problems) == (2, [])


def test_a_passkey_that_is_added_and_used_during_an_export_is_in_it(engine):
    engine.run(wiring, policies=policy())
    runs = export.walk

    def walk_after_a_vote(*args):
        sign(engine, "abe", give_passkey("abe"))
        return runs(*args)

    with patch.object(export, "walk", walk_after_a_vote):
        found = checked(export.Export(engine.cast.ada, TimeRange.read("", ""), content=True).rows())
    assert (found.good, found.problems) == (1, [])


def test_the_export_page_starts_with_the_format_that_proves_signatures_once_a_policy_wants_them(engine, signed_in):
    ada, chosen = signed_in("ada"), '<option value="jsonl" selected>'
    assert chosen not in ada.get("/audit/evidence/").text
    engine.run(wiring, policies=policy())
    assert chosen in ada.get("/audit/evidence/").text


def test_an_edit_is_checked_as_it_was_edited(engine, sayso):
    engine.run(wiring, policies=policy())
    args = {"to": ["Bo"], "amount": "7", "pin": "4711"}
    sign(engine, "abe", give_passkey("abe"), args=args, preview={"summary": "Wire 7 €"})
    rows = exported(sayso)
    assert (checked(rows).good, checked(rows).problems) == (1, [])
    first(rows, "approval.decided")["details"]["edit"]["amount"] = "8"
    assert checked(rows).problems


def test_a_fork_inherits_no_signature_and_its_copies_check(engine, signed, sayso):
    engine.work(fork(engine.cast.opal, signed.id, ForkOptions(1)))
    found = checked(exported(sayso))
    assert ([each.must_be_signed for each in engine.pending()], found.good, found.problems) == ([True], 1, [])


def test_an_erased_run_still_checks(engine, signed, sayso):
    erasure.erase(engine.cast.ada, signed.id)
    found = checked(exported(sayso))
    assert (found.good, found.problems) == (0, [])


def test_no_seed_that_is_disclosed_lets_a_guess_at_a_hidden_value_be_tried():
    seed, value = bytes(32), {"amount": 1500, "pin": "4711"}
    disclosure = disclose(value, value | {"pin": MASK}, seed)
    assert (list(disclosure["parts"]), seed.hex() in json.dumps(disclosure)) == (["amount"], False)
    assert disclosure["hidden"] != disclose(value, value | {"pin": MASK}, b"1" * 32)["hidden"]


def test_a_longer_seed_cannot_swallow_a_digit():
    with pytest.raises(ValueError, match="32 bytes"):
        digest_disclosed(500, (bytes(32) + b"1").hex())


def test_the_hash_is_the_one_that_the_reference_specifies():

    def sha(data):
        return hashlib.sha256(data).digest()

    seed = bytes(32)
    leaf = sha(b"=" + hmac.digest(seed, b'"to"', "sha256") + b'"jos\\u00e9"')
    assert digest({"to": "josé"}, seed) == sha(b"{" + sha(b":" + leaf + b'"to"'))
