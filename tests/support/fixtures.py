"""Databases, servers, and one fixed cast of people for every test."""

import os
import shutil
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.conf import settings
from django.test import Client
from django.test.utils import setup_test_environment

from people.accounts import add_user
from people.models import User
from people.roles import COMMAND_LINE
from runs import clock
from tests.support import databases, forks, processes, services
from tests.support.visiting import PASSWORD

CAST = {
    "rae": (["requester"], []),
    "val": (["viewer"], []),
    "abe": (["approver"], []),
    "fay": (["approver"], ["finance"]),
    "fin": (["approver"], ["finance"]),
    "max": (["approver", "requester"], ["finance", "managers"]),
    "opal": (["operator"], []),
    "ada": (["admin"], []),
}

setup_test_environment(debug=False)
forks.enabled, services.longest_pause = True, 0.25
processes.KEYS["SAYSO_ENCRYPTION_KEYS"] = settings.SAYSO_ENCRYPTION_KEYS[0]  # So they can use the template databases.
settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


def need(found, what, how):
    """Skips where something is missing, except in CI, where that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available. {how}")
    return found


@pytest.fixture(scope="session")
def postgres():
    need(services.postgres_folder(), "PostgreSQL", "Get it with `apt install postgresql` or `brew install postgresql`.")
    server = services.Postgres(under=_folder_in_memory(), full_page_writes="off", jit="off", max_wal_size="128MB")
    yield server
    server.close()


def _folder_in_memory():
    """Each test copies hundreds of files for its database, which is quicker there. A container has too little."""
    folder = "/dev/shm"
    return folder if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > 4 * 2**30 else None


@pytest.fixture
def redis_server():
    need(shutil.which("redis-server"), "Redis", "Get it with `apt install redis-server` or `brew install redis`.")
    server = services.Redis()
    yield server
    server.close()


@pytest.fixture(scope="session")
def sqlite_copies(tmp_path_factory):
    return databases.SqliteCopies(tmp_path_factory.mktemp("sqlite"))


@pytest.fixture(scope="session")
def postgres_copies(postgres):
    return databases.PostgresCopies(postgres)


def pytest_configure(config):
    config.addinivalue_line("markers", "both_databases: run the test on SQLite and on PostgreSQL")
    config.addinivalue_line("markers", "on_postgresql: run the test on PostgreSQL, and under --full on SQLite too")


def pytest_generate_tests(metafunc):
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    if marks & {"both_databases", "on_postgresql"} and "db" in metafunc.fixturenames:
        sqlite = pytest.param("sqlite", marks=[] if "both_databases" in marks else [pytest.mark.full])
        metafunc.parametrize("db", [sqlite, "postgresql"], indirect=True)


@pytest.fixture
def migrated(sqlite_copies, tmp_path):
    """An embedded installation with nothing in it. It saves the first command two seconds."""
    with sqlite_copies.installed_in(tmp_path) as installation:
        yield installation


@pytest.fixture
def db(request, tmp_path):
    """A fresh database with real commits: SQLite, or each kind in turn under the `both_databases` mark."""
    seed = _add_most_of_cast if "cast" in request.fixturenames else None
    if getattr(request, "param", request.config.getoption("database")) == "sqlite":
        request.getfixturevalue("sqlite_copies").use_new(tmp_path, seed)
        yield "sqlite"
        databases.release()
    else:
        copies = request.getfixturevalue("postgres_copies")
        url = copies.use_new(seed)
        yield "postgresql"
        databases.release()
        copies.server.drop_database(url)


@pytest.fixture
def cast(db):
    """The people in `CAST`, as actors."""
    _add_missing(CAST)
    users = User.objects.filter(username__in=CAST).order_by("id").prefetch_related("groups")
    return SimpleNamespace(**{user.username: user.as_actor() for user in users})


def _add_most_of_cast():
    """Each test adds the last, and so has an authority that no other test's rules are cached under."""
    _add_missing(list(CAST)[:-1])


def _add_missing(names):
    there = set(User.objects.values_list("username", flat=True))
    for name in [name for name in names if name not in there]:
        add_user(COMMAND_LINE, name, roles=CAST[name][0], groups=CAST[name][1], password=PASSWORD)


@pytest.fixture
def signed_in(cast):
    """`signed_in("ada")` is a Django test client with her sign-in."""

    def sign_in(name):
        client = Client()
        client.force_login(User.objects.get(username=name))
        return client

    return sign_in


@pytest.fixture
def move_clock():
    def move(**length):
        clock.shift += timedelta(**length)

    yield move
    clock.shift = timedelta()
