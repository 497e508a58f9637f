import csv
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from asgiref.sync import async_to_sync
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.test import AsyncClient

from approvals.audit import export, seals
from approvals.audit.search import TimeRange
from console.management import base
from console.operations import erasure, retention
from people.models import AdminEvent, User
from runs import clock
from runs.models import Event, Run
from sayso import Preview, Tool, codec, tool, workflow
from sayso.exceptions import Invalid, Tampered
from tests.support.engine import ALLOW_ALL
from tests.support.fixtures import need

FORMULAS = [
    "=1+1",
    "+1",
    "-1",
    "@SUM(1)",
    " \t=1",
    "\r=1",
    "\n=1",
    "a;=1",
    'a;"=1',
    "a\t=1",
    "＝1",
    "x" * 40_000 + "=1",
]


def rows_of(done):
    return [json.loads(line) for line in done.raw.splitlines()]


def check(raw):
    return export.check(io.BytesIO(raw), seals.public_key())


@pytest.mark.both_databases
def test_an_export_has_every_event_of_its_span_with_each_executions_authority(engine, shop, sayso):
    old, straddling = shop.pay(1), shop.pay(600, "fay")
    engine.move_clock(days=2)
    since = clock.now()
    engine.decide("fin", "approve")
    allowed, erased = shop.pay(3), shop.pay(4)
    erasure.erase(engine.cast.ada, erased.id)

    everything, recent = rows_of(sayso("audit", "export")), rows_of(sayso("audit", "export", "--since", since))

    assert len(everything) == Event.objects.count() + AdminEvent.objects.count() - 1 + 3
    expected = Event.objects.filter(at__gte=since).order_by("run_id", "seq").values_list("run_id", "seq")
    assert [(row["run"], row["seq"]) for row in recent if row["run"]] == list(expected)
    started = {row["run"]: row for row in recent if row["type"] == "call.intended"}
    facts = ("policy", "policy_version", "approvers", "summary", "erased")
    assert {run: [row[name] for name in facts] for run, row in started.items()} == {
        straddling.id: ["large", 1, ["fay", "fin"], "Refund $600.00 on order A1", False],
        allowed.id: ["small", 1, None, "Refund $3.00 on order A1", False],
        erased.id: [None, None, None, None, True],
    }
    bare = sayso("audit", "export", "--until", "1d", "--no-content")
    signed = bare.out.replace(rows_of(bare)[-1]["summary"], "")  # The signature may hold any two characters.
    assert ({row["run"] for row in rows_of(bare)}, "A1" in signed) == ({None, old.id, straddling.id}, False)
    assert AdminEvent.objects.filter(type="audit.exported", actor="command line").count() == 3


def test_csv_is_safe_in_a_spreadsheet_and_secrets_stay_masked(engine, sayso):
    @tool(secret=["pin"])
    def post(text: str, pin: str) -> str:
        return f"sent with {pin} \x00\x1b[2J\u202e\ud800"

    post.preview(lambda text: Preview(text))

    @workflow
    def poster(ctx, input):
        return [ctx.call(post, text=text, pin="pin-4711") for text in input] and float("nan")

    engine.run(poster, FORMULAS, ALLOW_ALL)
    sheet, lines = sayso("audit", "export", "--format", "CSV"), sayso("audit", "export")

    rows = list(csv.DictReader(io.StringIO(sheet.raw.decode("utf-8-sig"), newline="")))
    summaries = [row["summary"] for row in rows if row["type"] == "call.intended"]
    assert (len(rows), len(summaries), summaries[0]) == (sheet.raw.count(b"\n") - 1, len(FORMULAS), "'=1+1")
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(sheet.out, newline=""), delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if cell.strip().startswith(tuple("=+-@＝"))] == []
    assert max(len(cell) for row in rows for cell in row.values()) < 32_767
    assert [text for text in ("pin-4711", "\x00", "\x1b", "\u202e") if text in sheet.out + lines.out] == []
    assert [row["summary"] for row in rows_of(lines) if row["type"] == "call.intended"][0::11] == FORMULAS[0::11]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_the_public_key_alone_shows_any_change_to_an_export(shop, sayso, tmp_path, ending):
    shop.pay(100, "abe")
    file, key = tmp_path / f"export.{ending}", tmp_path / "key.pem"
    sayso("audit", "export", "-o", file)
    key.write_text("\ufeff" + sayso("audit", "key").out.replace("\n", "\r\n"))
    raw = file.read_bytes()
    *body, ended, last = raw.splitlines(keepends=True)

    assert (file.stat().st_mode & 0o77, raw.startswith(b"{")) == (0, ending == "jsonl")
    assert "The signature is good" in sayso("audit", "check", file, "--key", key).out
    for altered in (
        raw.replace(b"abe", b"fay"),
        b"".join([*body[:5], *body[6:], ended, last]),
        b"".join([*body[:5], body[6], body[5], *body[7:], ended, last]),
        b"".join([*body, ended]),
        b"".join([*body, ended, last.replace(b"export.signed", b"call.intended")]),
        raw + body[5],
        raw + last,
        b"",
    ):
        with pytest.raises(Tampered):
            check(altered)
    with pytest.raises(Tampered, match="another installation"):
        export.check(io.BytesIO(raw), Ed25519PrivateKey.generate().public_key())
    with pytest.raises(Invalid, match="not an Ed25519 public key"):
        sayso("audit", "check", file, "--key", file)
    with pytest.raises(Invalid, match="File exists"):
        sayso("audit", "export", "-o", file)

    need(shutil.which("openssl"), "OpenSSL", "Get it with `apt install openssl`.")
    key.write_text(seals.public_pem())
    manual = (Path(__file__).parents[3] / "docs/how-to/audit.md").read_text()
    recipe = re.search(r"```sh\n(sed [^`]*openssl pkeyutl[^`]*)```", manual)[1].replace("export.csv", file.name)
    said = subprocess.run(["sh", "-ec", recipe], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "Signature Verified Successfully" in said.stdout, said.stderr


def test_an_export_says_under_its_signature_which_run_was_altered(shop, sayso, tmp_path):
    altered, sound = shop.pay(1), shop.pay(2)
    altered.events.filter(seq=3).update(actor="fay")
    done = sayso("audit", "export")
    rows = rows_of(done)
    assert ("altered: 1" in done.code, check(done.raw)["altered"]) == (True, 1)
    assert [row["seq"] or row["type"] for row in rows if row["run"] == altered.id] == [1, 2, "export.altered"]
    assert sum(row["run"] == sound.id for row in rows) == sound.head_seq


def test_the_browsers_export_is_sent_as_it_is_made(shop, signed_in, monkeypatch):
    monkeypatch.setattr(export, "CHUNK_BYTES", 500)
    shop.pay(1)
    client = AsyncClient()
    client.force_login(User.objects.get(username="ada"))

    async def download():
        response = await client.post("/audit/export/", {"format": "jsonl", "content": "on"})
        assert response.is_async
        return [chunk async for chunk in response.streaming_content]

    chunks = async_to_sync(download)()
    assert (len(chunks) > 5, check(b"".join(chunks))["content"]) == (True, True)
    refused = signed_in("ada").post("/audit/export/", {"since": "2031-02-30"})
    assert (refused.status_code, "must be a date like" in refused.text) == (422, True)


def test_progress_is_shown_apart_from_the_output(shop, sayso, monkeypatch):
    monkeypatch.setattr(base, "LOG_SECONDS", 0)
    total = shop.pay(1).head_seq + AdminEvent.objects.count()
    verified, exported = sayso("audit", "verify"), sayso("audit", "export")
    assert verified.err.splitlines()[-1] == f"Verifying: {total} of {total} events (100%)"
    assert (exported.err.startswith(f"Exporting: 1 of {total} events"), check(exported.raw)["altered"]) == (True, 0)


def test_a_date_stands_for_its_whole_day():
    day = TimeRange.read(" 2031-01-31 ", "2031-01-31")
    assert (
        day
        == TimeRange.read("2031-01-31t01:00+01:00", "2031-02-01 00:00z")
        == TimeRange.read("20310131", "2031-02-01T00:00")
    )
    for since, until in (("01/02/2031", ""), ("2031-02-01", "2031-01-31"), ("", "9999-12-31"), ("\x00", "")):
        with pytest.raises(Invalid):
            TimeRange.read(since, until)


def test_a_run_whose_key_is_lost_stops_no_export_search_or_retention(engine, shop, cast, sayso, signed_in):
    lost, sound = shop.pay(1), shop.pay(2)
    engine.digest()
    Run.objects.filter(id=lost.id).update(wrapped_key=b"gone" + bytes(lost.wrapped_key)[4:])
    rows = rows_of(sayso("audit", "export"))
    assert [(row["type"], "No key" in row["summary"]) for row in rows if row["run"] == lost.id] == [
        ("export.altered", True)
    ]
    assert sum(row["run"] == sound.id for row in rows) == sound.head_seq
    page = signed_in("ada").get("/audit/").text
    assert ("Refund $2.00" in page, "unreadable" in page) == (True, True)
    retention.set_period(cast.ada, "*", 86400)
    engine.move_clock(days=2)
    assert list(retention.erase_expired(cast.ada)) == [False, True]


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_long_number_keeps_every_digit(engine, sayso, format):
    digits = "2.123456789012345678"
    pay = Tool(name="pay", schema={"properties": {"amount": {"type": "number"}}}, function=lambda args: None)
    engine.run(workflow(name="paying")(lambda ctx: ctx.call(pay, amount=codec.loads(digits))), policies=ALLOW_ALL)
    assert digits in sayso("audit", "export", "--format", format).raw.decode()
