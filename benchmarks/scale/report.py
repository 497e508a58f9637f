"""Prints each table as it is made, and keeps the properties that failed."""

import sys

from benchmarks.stage import print_table


class Report:
    def __init__(self):
        self.failures = []

    def table(self, header, rows):
        print_table(header, rows)
        print()

    def columns(self, corner, figures):
        """`figures` has a column under each heading, and each column has its cells by the names of the rows."""
        columns = list(figures.values())
        self.table([corner, *figures], [[name, *(column[name] for column in columns)] for name in columns[0]])

    def require(self, holds, otherwise):
        if not holds:
            self.failures.append(otherwise)
            print(f"FAILED: {otherwise}", file=sys.stderr)
