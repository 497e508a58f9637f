"""Installations that already have an admin, her token and a policy, embedded or on PostgreSQL and Redis."""

import shutil
from pathlib import Path

import pytest

from tests.support.bank import Bank
from tests.support.caller import Caller
from tests.support.processes import Installation, await_ready

AGENTS = Path(__file__).with_name("agents")
POLICIES = "policies: [{name: notes, tools: [note], then: allow}]"


class Site(Installation):
    def __init__(self, folder, token, **options):
        super().__init__(folder, SAYSO_AGENTS=str(AGENTS / "banking.py"), SAYSO_LEASE_SECONDS="3", **options)
        self.ada = Caller(self.api(token))
        self.web = None

    def start(self, **variables):
        """Start what is missing for runs to move, and return the process that runs them."""
        if "SAYSO_DATABASE_URL" not in self.env:
            return self.launch("serve", **variables)
        return self.start_workers(1, **variables)[0]

    def start_workers(self, count, *arguments, **variables):
        self.web = self.web or self.spawn("web")
        workers = [self.spawn("worker", *arguments, **variables) for _ in range(count)]
        await_ready(self.web)
        return [await_ready(worker) for worker in workers]

    def close(self):
        super().close()
        logs = "".join(f"--- {process.log.name}\n{process.log.read_text()}" for process in self.processes)
        print(logs)  # pytest shows it if the test failed.


def prepare(installation):
    (installation.folder / "policies.yaml").write_text(POLICIES)
    installation.sayso("user", "add", "ada", "--role=admin")
    installation.sayso("policy", "import", "policies.yaml")
    return installation.sayso("token", "add", "ada")


@pytest.fixture(scope="session")
def prepared_folder(tmp_path_factory, sqlite_copies):
    installation = sqlite_copies.installed_in(tmp_path_factory.mktemp("prepared"))
    return installation.folder / "data", prepare(installation)


@pytest.fixture(scope="session")
def prepared_database(tmp_path_factory, postgres, postgres_copies):
    url = postgres.create_database(postgres_copies.template)
    installation = Installation(tmp_path_factory.mktemp("prepared"), database_url=url)
    return url.rsplit("/", 1)[1], prepare(installation)


@pytest.fixture
def bank():
    with Bank() as server:
        yield server


@pytest.fixture
def blank(tmp_path):
    """An embedded installation that has never been used."""
    with Installation(tmp_path) as installation:
        yield installation


@pytest.fixture
def embedded(tmp_path, prepared_folder, bank):
    data, token = prepared_folder
    shutil.copytree(data, tmp_path / "data")
    with Site(tmp_path, token, BANK_URL=bank.url) as site:
        yield site


@pytest.fixture
def production(tmp_path, postgres, prepared_database, redis_server, bank):
    template, token = prepared_database
    url = postgres.create_database(template)
    with Site(tmp_path, token, database_url=url, redis_url=redis_server.url, BANK_URL=bank.url) as site:
        yield site
    postgres.drop_database(url)


@pytest.fixture(params=["embedded", "production"])
def installation(request):
    """Each of `embedded` and `production` in turn."""
    return request.getfixturevalue(request.param)
