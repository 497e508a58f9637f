"""A database whose disk fills up, on a small file system of the test's own."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from tests.support import services
from tests.support.bank import Bank
from tests.support.fixtures import need
from tests.support.installations import Site, prepare
from tests.support.services import wait_for


class Disk:
    def __init__(self, folder):
        self.folder = folder

    def fill(self):
        with suppress(OSError), (self.folder / "filler").open("ab", buffering=0) as filler:
            for _ in range(200):
                filler.write(bytes(2**20))
        assert shutil.disk_usage(self.folder).free == 0

    def free(self):
        (self.folder / "filler").unlink()


@pytest.fixture
def disk():
    as_root = ["sudo", "-n"] if os.environ.get("CI") and os.geteuid() != 0 else []
    with tempfile.TemporaryDirectory(prefix="sayso-disk-") as folder:
        mount = [*as_root, "mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", folder]
        mounted = subprocess.run(mount, capture_output=True, text=True)
        need(mounted.returncode == 0, "A file system to fill", f"Mounting takes root on Linux. {mounted.stderr}")
        yield Disk(Path(folder))
        subprocess.run([*as_root, "umount", "--lazy", folder], check=True)


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path, disk, migrated):
    with ExitStack() as stack:
        bank = stack.enter_context(Bank())
        if request.param == "sqlite":
            where = {"SAYSO_DATA": str(shutil.copytree(migrated.folder / "data", disk.folder / "data"))}
        else:
            server = stack.enter_context(closing(services.Postgres(under=disk.folder)))
            where = {"database_url": server.create_database()}
        site = stack.enter_context(Site(tmp_path, "", BANK_URL=bank.url, **where))
        site.sayso("migrate")
        site.ada.client.headers["Authorization"] = f"Bearer {prepare(site)}"
        site.bank = bank
        yield site


def test_a_full_disk_is_named_everywhere_and_work_goes_on_once_there_is_room(site, disk):
    worker, ada = site.start(), site.ada
    answer = site.bank.stall("note A")
    run = ada.start("notes", ["A", "B" * 300_000])
    site.bank.await_call("note A")

    disk.fill()
    refused = ada.client.post("/runs", json={"agent": "notes", "input": [os.urandom(500_000).hex()]})
    assert (refused.status_code, "disk is full" in refused.json()["detail"]) == (503, True), refused.text
    assert "disk is full. A request was refused" in (site.web or worker).log.read_text()
    answer.set()
    wait_for(lambda: re.search(r"disk is full\. (Run|sayso-)", worker.log.read_text()), "the worker to say why")
    report = site.attempt("doctor").stdout
    assert re.search(r"FAILED +database +The .*disk.* is full.*\n +Fix: Free some space", report), report

    disk.free()
    assert len(ada.await_output(run)) == 2
    assert site.bank.ledger.count("note A") == 1
    assert re.search("^ok +database", site.attempt("doctor").stdout, re.M)
    assert "cannot reach" not in worker.log.read_text()


def test_a_command_that_starts_on_a_full_disk_says_so(migrated, disk):
    migrated.sayso("user", "list")
    data = shutil.copytree(migrated.folder / "data", disk.folder / "data")
    disk.fill()
    done = migrated.attempt("hold", "--all", SAYSO_DATA=str(data))
    assert (done.returncode, done.stderr.startswith("sayso: The database's disk is full.")) == (1, True), done.stderr


def test_a_backup_to_a_full_disk_names_that_disk_and_leaves_nothing(migrated, disk):
    disk.fill()
    done = migrated.attempt("backup", disk.folder / "backup")
    assert done.stderr == f"sayso: {disk.folder}/backup cannot be written: No space left on device.\n"
    assert [each.name for each in disk.folder.iterdir()] == ["filler"]
