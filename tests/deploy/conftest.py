"""Servers that speak only TLS, under a private certificate authority."""

import shutil

import pytest

from tests.support import services
from tests.support.certificates import Certificates
from tests.support.fixtures import need


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def tls_postgres(tls):
    need(services.postgres_folder(), "PostgreSQL", "Try `apt install postgresql`.")
    server = services.Postgres(tls=tls)
    yield server
    server.close()


@pytest.fixture(scope="module")
def tls_redis(tls):
    need(shutil.which("redis-server"), "Redis", "Try `apt install redis-server`.")
    server = services.Redis(tls=tls)
    yield server
    server.close()
