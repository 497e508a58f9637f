"""The built packages outside the checkout: Sayso on the newest Python that it claims, the client on its oldest."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from tests.release.resuming import SOON, Resumed, sign_in
from tests.release.snapshots import VERSIONS, Snapshot
from tests.support.caller import Caller
from tests.support.processes import Installation
from tests.support.services import wait_for

ROOT = Path(__file__).resolve().parents[2]
pytestmark = [
    pytest.mark.skipif(not os.environ.get("CI"), reason="It installs packages. Set CI=true to run it."),
    pytest.mark.timeout(900),
]
STARTED = """
import agents
from sayso import workflow

@workflow
def refunding(ctx):
    return ctx.call(agents.refund, order_id="1001", amount=30)
"""


def run(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def uv(*arguments):
    return run(ROOT / "scripts/uv", *arguments)


def claimed(project):
    return tomllib.loads((project / "pyproject.toml").read_text())["project"]["requires-python"]


def install(folder, python, *what):
    uv("venv", "--python", run(ROOT / "scripts/python", python), folder)
    uv("pip", "install", "--python", folder, *what)
    return folder / "bin"


def test_the_packages_work_when_installed(tmp_path, subtests, sized):
    """One test, so that one worker installs them once."""
    uv("build", "--out-dir", tmp_path)  # The wheel is built from the source archive, so that is tested too.
    [wheel] = tmp_path.glob("*.whl")
    files = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert {name.partition("/")[0] for name in files} == {
        "approvals",
        "console",
        "evaluation",
        "people",
        "runs",
        "sayso",
    }

    newest = f"3.{int(claimed(ROOT).rpartition('<3.')[2]) - 1}"
    (locked := tmp_path / "locked.txt").write_text(uv("export", "--frozen", "--no-hashes", "--no-emit-local"))
    tools = install(
        tmp_path / "sayso", newest, "--constraint", locked, wheel
    )  # With no extras and no development tools.
    oldest = claimed(ROOT / "client").removeprefix(">=")
    client = install(tmp_path / "client", oldest, "--resolution=lowest-direct", ROOT / "client") / "python"

    def installation(name):
        (tmp_path / name).mkdir()
        return Installation(tmp_path / name, command=tools / "sayso", PYTHONPATH="")

    for version in sized([], full=VERSIONS):
        with subtests.test(f"stored by {version}"), installation(version) as site:
            resumed = Resumed(site, Snapshot(version, "sqlite"), SOON)
            resumed.check_the_record()
            resumed.check_the_endings()
            resumed.check_what_is_shown()
    with subtests.test("a new project"), installation("project") as site:
        uv("pip", "install", "--python", tools.parent, "--constraint", locked, f"{wheel}[openai]")
        check_a_new_project(site, client)
    with subtests.test("the demo"), installation("demo") as site:
        link = re.search(r"One-time link: (\S+)", site.launch("demo").log.read_text())[1]
        with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
            assert "Refund $" in browser.get(browser.get(link).url.join("/approvals/")).text


def check_a_new_project(site, client):
    site.sayso("init")
    site.sayso("eval", "agents.py", "--cases=cases", "--recorded")
    site.sayso("user", "add", "ada", "--role=admin", "--password-stdin", input="correct horse")
    (site.folder / "started.py").write_text(STARTED)
    site.launch("serve", "agents.py", "started.py", OPENAI_API_KEY="unused", OPENAI_BASE_URL=site.url)
    ada = Caller(site.api(site.sayso("token", "add", "ada")))
    approval = ada.await_approval(ada.start("refunding", None))

    with closing(sign_in(site, "ada", "correct horse")) as browser:
        page = browser.get(f"/approvals/{approval['id']}/").text
        assert "Refund $30.00" in page
        assets = re.findall(r'"(/static/[^"]+)"', page)
        assert {browser.get(path).status_code for path in assets} == {200}
        assert any(".css" in path for path in assets)
    ada.decide(approval)
    assert "30" in str(ada.await_output(approval["run"]))

    env = site.env | {"SAYSO_URL": site.url, "SAYSO_TOKEN": site.sayso("token", "add", "ada", "--role=requester")}
    guarded = subprocess.Popen([client, ROOT / "examples/outside/guard.py"], env=env, stdout=subprocess.PIPE, text=True)
    site.processes.append(guarded)
    ada.decide(wait_for(lambda: ada.every("/approvals", state="pending"), "the client's action")[0])
    assert "Refunded $30.00" in guarded.communicate(timeout=60)[0]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="This copy is not a git repository.")
def test_installing_from_a_git_url_gives_the_command_and_what_is_not_python(tmp_path):
    url = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD')}"
    uv("pip", "install", "--python", sys.executable, "--no-deps", "--target", tmp_path, url)

    places = {"templates/": "console/templates/", "examples/first_agent/": "console/first_agent/"}
    places |= {f"{package}/": f"{package}/" for package in ("console", "evaluation")}
    for kept, installed in places.items():
        files = run("git", "ls-tree", "-r", "--name-only", "HEAD", kept).splitlines()
        assert files
        assert [file for file in files if not (tmp_path / file.replace(kept, installed, 1)).is_file()] == []
    assert {file.name for file in tmp_path.glob("console/support_chat/*.*")} == {"chat.css", "chat.js", "script.py"}
    assert (tmp_path / "bin/sayso").is_file()
