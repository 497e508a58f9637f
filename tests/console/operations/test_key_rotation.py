import shutil

import pytest
from django.conf import settings
from django.test import override_settings

from approvals.audit import seals
from approvals.audit.verify import Verification
from console import environment
from console.operations import erasure, key_rotation
from people import keys
from people.models import User
from people.signin import totp
from runs.control import signalling
from runs.journal import walking
from runs.models import Run
from sayso import workflow
from sayso.exceptions import Invalid, Misconfigured
from tests.support.api import Customer
from tests.support.engine import Crash, at, output
from tests.support.files import picture
from tests.support.workspaces import calling, put, saved


@pytest.fixture
def restart(db, monkeypatch):
    """As a process that starts with these keys, and has known no others."""

    def start_with(*texts):
        if texts:
            monkeypatch.setattr(settings, "SAYSO_KEYS_ARE_GIVEN", True)
            monkeypatch.setattr(settings, "SAYSO_ENCRYPTION_KEYS", list(texts))
        keys.forget()
        keys.keyring()

    yield start_with
    keys.forget()


def crash_at_second_batch():
    batches = []

    def count():
        if batches.append(1) or len(batches) == 2:
            raise Crash

    return at("before:rewrap", count, once=False)


@pytest.mark.both_databases
def test_a_rotation_is_resumed_and_leaves_the_old_key_needless(engine, shop, sayso, restart, monkeypatch):
    monkeypatch.setattr(walking, "RUNS_AT_ONCE", 2)
    [old], new, public = keys.configured(), environment.new_key(), seals.public_pem()
    runs, waiting = [shop.pay(1) for _ in range(4)], shop.pay(100)
    abe = User.objects.get(username="abe")
    typed = totp.for_app(abe, sealed := totp.new_secret(abe), "sayso")
    restart(old)
    with pytest.raises(Invalid, match="has one key"):
        sayso("keys", "rotate")

    restart(new, old)
    with crash_at_second_batch(), pytest.raises(Crash):
        sayso("keys", "rotate")
    assert [line.split()[2:] for line in sayso("keys", "status").out.splitlines()[1:]] == [
        ["3", "current"],
        ["3", "needed"],
    ]
    assert shop.pay(950).state == "completed"
    with at("before:rewrap", lambda: erasure.erase(engine.cast.ada, runs[2].id)):
        done = sayso("keys", "rotate")
    assert (done.code, "of 2 runs" in done.out, "not needed" in done.out) == (0, True, True)

    with pytest.raises(Misconfigured, match="No key"):
        restart(old)
    restart(new)
    assert totp.for_app(abe, sealed, "sayso") == typed
    engine.decide("abe", "approve")
    assert (output(engine.work(waiting)), seals.public_pem()) == ({"refunded": 100}, public)
    assert list(Verification().problems()) == []


def test_an_embedded_installation_makes_its_new_key_and_retires_the_old_one_only_when_done(
    shop, sayso, restart, tmp_path, monkeypatch
):
    monkeypatch.setattr(walking, "RUNS_AT_ONCE", 1)
    file = tmp_path / "encryption.key"
    old = shutil.copy(keys.own_file(), file).read_text().strip()
    with override_settings(SAYSO_DATA=tmp_path):
        first, second = shop.pay(1), shop.pay(2)
        with crash_at_second_batch(), pytest.raises(Crash):
            sayso("keys", "rotate")
        new = file.read_text().partition(",")[0]
        Run.objects.filter(id=second.id).update(wrapped_key=bytes(second.wrapped_key)[:-1])
        stuck = sayso("keys", "rotate")
        assert (second.id in stuck.out, "Keep the old key" in stuck.code) == (True, True)
        assert file.read_text() == f"{new},{old}\n"

        Run.objects.filter(id=second.id).update(wrapped_key=second.wrapped_key)
        assert sayso("keys", "rotate").code == 0
        assert [each.read_text() for each in (file, tmp_path / "retired.key")] == [f"{new}\n", f"{old}\n"]
        assert [each.stat().st_mode & 0o77 for each in tmp_path.glob("*.key")] == [0, 0]
        assert keys.unwrap(bytes(first.wrapped_key), f"run {first.id}")  # A row that was read before it.
        restart()
        assert (list(Verification().problems()), key_rotation.usage()) == ([], {keys.ids()[0]: 3})


@pytest.mark.both_databases
def test_a_signal_and_its_idempotency_key_outlive_the_old_key(engine, sayso, restart):
    @workflow
    def collect(ctx):
        return [ctx.wait_for("paid", 60) for _ in range(2)]

    def send(data, once):
        return signalling.send(engine.cast.rae, "collect", "paid", data, idempotency_key=once)

    [old], new, run = keys.configured(), environment.new_key(), engine.run(collect)
    first = send(1, "a")
    restart(new, old)
    assert key_rotation.usage() == {keys.ids()[1]: 3}
    assert sayso("keys", "rotate").code == 0
    restart(new)
    assert (send(1, "a"), send(2, "b") != first, output(engine.work(run))) == (first, True, [1, 2])


def test_a_file_outlives_the_old_key(engine, cast, restart):
    engine.load(reading := workflow(name="w")(lambda ctx: ctx.files[0].data))
    run, [old], new = engine.start(reading, files=[picture()]), keys.configured(), environment.new_key()
    restart(new, old)
    key_rotation.rotate(cast.ada)
    restart(new)
    assert output(engine.work(run)) == picture().data


def test_a_workspace_outlives_the_old_key(engine, cast, restart):
    run = engine.run(calling((put, {"path": "a", "text": "1"})))
    [old], new = keys.configured(), environment.new_key()
    restart(new, old)
    key_rotation.rotate(cast.ada)
    restart(new)
    assert saved(run) == {"a": "1"}


def test_a_chat_token_outlives_a_rotation(engine, api, cast, restart):
    engine.load(workflow(name="support")(lambda ctx, input: ctx.context["customer"]))
    customer, [old], new = Customer(api("rae"), context={"customer": "ana"}), keys.configured(), environment.new_key()
    restart(new, old)
    key_rotation.rotate(cast.ada)
    restart(new)
    assert output(engine.work(Run.objects.get(id=customer.say()))) == "ana"


def test_search_still_finds_a_run_once_the_old_key_is_gone(engine, cast, restart, api):
    run = engine.run(workflow(name="echo")(lambda ctx, input: None), "Ana Ruiz")
    engine.digest()
    restart(new := environment.new_key(), *keys.configured())
    key_rotation.rotate(cast.ada)
    restart(new)
    assert [each["id"] for each in api("val").items("/runs", q="ruiz")] == [run.id]
