"""Points this process's Django at another database, so that one run of the tests covers SQLite and PostgreSQL."""

import shutil

from django.core.management import call_command
from django.db import connection, connections

from console import environment
from people import keys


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
    """Migrates once, and gives each test a copy."""

    def __init__(self, folder):
        self.template = folder / "template.sqlite3"
        use(environment.sqlite(self.template))
        call_command("migrate", verbosity=0, skip_checks=True)
        release()

    def use_new(self, folder):
        database = environment.sqlite(shutil.copy(self.template, folder / "sayso.sqlite3"))
        database["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
        use(database)


class PostgresCopies:
    def __init__(self, server):
        self.server = server
        url = server.create_database()
        self.template = url.rsplit("/", 1)[1]
        use(environment.postgresql(url, 60))
        call_command("migrate", verbosity=0, skip_checks=True)
        release()

    def use_new(self):
        url = self.server.create_database(self.template)
        use(environment.postgresql(url, 60))
        return url
