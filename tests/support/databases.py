"""Points this process's Django at another database, so that one run of the tests covers SQLite and PostgreSQL."""

import shutil

from django.core.management import call_command
from django.db import connection, connections

from console import environment
from people import keys
from tests.support.processes import KEYS, Installation


def use(database):
    release()
    connections.settings["default"] = connections.configure_settings({"default": database})["default"]
    del connections["default"]
    keys.keyring.cache_clear()


def release():
    connection.close()
    if connection.vendor == "postgresql":
        connection.close_pool()


class SqliteCopies:
    """Migrates once, and gives each test a copy. A `seed` fills a database, and it too runs only once."""

    def __init__(self, folder):
        self.template, self._seeded = folder / "template.sqlite3", {}
        use(_without_fsync(self.template))
        call_command("migrate", verbosity=0, skip_checks=True)
        release()

    def use_new(self, folder, seed=None):
        if seed and seed not in self._seeded:
            file = shutil.copy(self.template, self.template.with_stem(seed.__name__))
            use(_without_fsync(file))
            seed()
            release()
            self._seeded[seed] = file
        use(_without_fsync(shutil.copy(self._seeded.get(seed, self.template), folder / "sayso.sqlite3")))

    def installed_in(self, folder):
        (data := folder / "data").mkdir(mode=0o700)
        shutil.copy(self.template, data / "sayso.sqlite3")
        (data / "encryption.key").write_text(KEYS["SAYSO_ENCRYPTION_KEYS"])
        (data / "encryption.key").chmod(0o600)
        return Installation(folder)


class PostgresCopies:
    def __init__(self, server):
        self.server, self._seeded = server, {}
        self.template = self._fill("template1", lambda: call_command("migrate", verbosity=0, skip_checks=True))

    def use_new(self, seed=None):
        if seed and seed not in self._seeded:
            self._seeded[seed] = self._fill(self.template, seed)
        return self._use_copy(self._seeded.get(seed, self.template))

    def _fill(self, template, fill):
        url = self._use_copy(template)
        fill()
        release()
        return url.rsplit("/", 1)[1]

    def _use_copy(self, template):
        url = self.server.create_database(template)
        database = environment.postgresql(url, 60)
        database["OPTIONS"]["pool"]["min_size"] = 1
        use(database)
        return url


def _without_fsync(file):
    database = environment.sqlite(file)
    database["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
    return database
