"""The main job, from an installation outside the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.support.processes import Installation
from tests.system.caller import Caller
from tests.system.conftest import AGENTS

ROOT = Path(__file__).resolve().parents[2]
pytestmark = [
    pytest.mark.skipif(not os.environ.get("CI"), reason="It installs packages. Set CI=true to run it."),
    pytest.mark.timeout(600),
]


def uv(*arguments):
    done = subprocess.run([ROOT / "scripts/uv", *arguments], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(folder, requirement):
    """With no extras and no development tools, at the locked versions."""
    (folder / "locked.txt").write_text(uv("export", "--frozen", "--no-hashes", "--no-emit-local"))
    uv("venv", "--python", sys.executable, folder / "env")
    uv("pip", "install", "--python", folder / "env", "--constraint", folder / "locked.txt", requirement)
    return Installation(folder, command=folder / "env/bin/sayso", PYTHONPATH="")


def test_main_job_runs_from_the_wheel(tmp_path, bank):
    uv("build", "--out-dir", tmp_path)  # The wheel is built from the source archive, so that is tested too.
    [wheel] = tmp_path.glob("*.whl")
    packages = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert "console" in packages
    assert packages.isdisjoint({"tests", "templates", "benchmarks"})
    (tmp_path / "agents.py").write_text((AGENTS / "banking.py").read_text())

    with install(tmp_path, wheel) as site, httpx.Client(base_url=site.url, trust_env=False, timeout=60) as browser:
        site.sayso("user", "add", "ada", "--role=admin", "--password-stdin", input="correct horse")
        site.launch("serve", "agents.py", BANK_URL=bank.url)
        ada = Caller(site.api(site.sayso("token", "add", "ada")))
        run = ada.start("payout", "A")
        ada.decide(ada.await_approval(run))
        approval = ada.await_approval(run)

        form = {"csrfmiddlewaretoken": browser.get("/accounts/login/").cookies["sayso_csrf"]}
        browser.post("/accounts/login/", data=form | {"login": "ada", "password": "correct horse"})
        page = browser.get(f"/approvals/{approval['id']}/").text
        assert "Pay invoice A" in page
        assets = re.findall(r'"(/static/[^"]+)"', page)
        assert {browser.get(path).status_code for path in [*assets, f"/runs/{run}/", "/policies/"]} == {200}
        assert any(".css" in path for path in assets)

        ada.decide(approval)
        assert ada.await_output(run) == "pay A done"
    assert bank.ledger == ["balance A", "note A", "pay A"]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="This copy is not a git repository.")
def test_demo_runs_when_installed_from_a_git_url(tmp_path):
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    with install(tmp_path, f"git+{ROOT.as_uri()}@{commit}") as site:
        link = re.search(r"One-time link: (\S+)", site.launch("demo").log.read_text())[1]
        with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
            assert "Refund $" in browser.get(link).text
