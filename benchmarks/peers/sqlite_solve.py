"""solve as a join in an in-memory SQLite database, with covering indexes both ways and statistics."""

import sqlite3
import weakref

import numpy as np

from benchmarks.harness.side import Side, timed
from benchmarks.reference.armoury import Armoury

NAME = "SQLite"
TABLES = """
    CREATE TABLE dwarf (id INTEGER PRIMARY KEY);
    CREATE TABLE axe (id INTEGER PRIMARY KEY);
    CREATE TABLE wields (source INTEGER, target INTEGER, PRIMARY KEY (source, target)) WITHOUT ROWID;
"""
JOIN = "SELECT source, target FROM wields JOIN dwarf ON dwarf.id = source JOIN axe ON axe.id = target"


def side(armoury: Armoury) -> Side:
    database = sqlite3.connect(":memory:")
    database.executescript(TABLES)
    database.executemany("INSERT INTO dwarf VALUES (?)", np.argwhere(armoury.is_dwarf).tolist())
    database.executemany("INSERT INTO axe VALUES (?)", np.argwhere(armoury.is_axe).tolist())
    database.executemany("INSERT INTO wields VALUES (?, ?)", enumerate(armoury.weapon_of.tolist()))
    database.executescript("CREATE INDEX wielded ON wields (target, source); ANALYZE;")

    def solve() -> list[tuple[int, int]]:
        return database.execute(JOIN).fetchall()

    joiner = Side(NAME, timed(solve), lambda _: armoury.check(*np.array(solve(), np.int64).T))
    weakref.finalize(joiner, database.close)
    return joiner
