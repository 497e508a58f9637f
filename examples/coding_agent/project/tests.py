import sqlite3
import unittest

import store


class Tasks(unittest.TestCase):
    def setUp(self):
        self.db = sqlite3.connect(":memory:")
        self.addCleanup(self.db.close)

    def test_a_task_is_listed(self):
        store.migrate(self.db)
        store.add(self.db, "Buy milk")
        assert store.titles(self.db) == ["Buy milk"]
