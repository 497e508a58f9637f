"""Sets Django up on a scratch folder, and loads the shared fixtures."""

import atexit
import gc
import os
import shutil
import tempfile

import django
import pytest

gc.set_threshold(50_000)  # As in `sayso` itself. At the usual 700, a tenth of the time goes on looking for garbage.
for name in [name for name in os.environ if name.startswith(("SAYSO_", "OPENAI_", "ANTHROPIC_"))]:
    if name != "SAYSO_CHROMIUM":
        del os.environ[name]
os.environ["SAYSO_DATA"] = tempfile.mkdtemp(prefix="sayso-tests-")
os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
atexit.register(shutil.rmtree, os.environ["SAYSO_DATA"], ignore_errors=True)
django.setup()

pytest_plugins = [
    "tests.support.fixtures",
    "tests.support.browser",
    "tests.support.engine",
    "tests.support.api",
    "tests.support.mailing",
    "tests.support.providers",
    "tests.support.installations",
    "tests.support.refunds",
    "tests.support.slack",
    "tests.support.streams",
]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every variant and at full size, which takes much longer")
    parser.addoption("--postgres", metavar="FOLDER", help="use the PostgreSQL whose programs are in this folder")
    parser.addoption("--database", choices=["sqlite", "postgresql"], default="sqlite", help="for unmarked tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: run the test only under --full")
    if folder := config.getoption("postgres"):
        if not shutil.which("initdb", path=folder):
            raise pytest.UsageError(f"--postgres: there is no initdb in {folder}.")
        os.environ["PATH"] = f"{os.path.realpath(folder)}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="session")
def sized(request):
    """`sized(30, full=300)` is the first, or under `--full` the second."""
    return lambda usual, *, full: full if request.config.getoption("full") else usual


def pytest_collection_modifyitems(config, items):
    """Those that ask for a longer timeout start first, so that none is left running alone at the end."""
    if not config.getoption("full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    items.sort(key=lambda item: item.get_closest_marker("timeout") is None)
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since some test is usually waiting for a lease to run out."""
    return (os.cpu_count() or 1) + 1
