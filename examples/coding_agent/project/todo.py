"""Adds a task if one is given, and lists them all."""

import argparse
import sqlite3

import store

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("title", nargs="?")
options = parser.parse_args()

with sqlite3.connect("todo.sqlite3") as db:
    store.migrate(db)
    if options.title:
        store.add(db, options.title)
    print(*store.titles(db), sep="\n")
