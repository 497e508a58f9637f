"""An empty database to restore into."""

import pytest
from django.test import override_settings

from console import environment
from tests.support import databases


@pytest.fixture
def use_empty(db, request, tmp_path):
    def use():
        if db == "sqlite":
            return databases.use(environment.sqlite(tmp_path / "restored.sqlite3"))
        return databases.use(environment.postgresql(request.getfixturevalue("postgres").create_database(), 60))

    with override_settings(SAYSO_EMBEDDED=db == "sqlite"):
        yield use
