"""Prints tables."""

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from benchmarks.harness.results import Table

VERDICT_STYLES = {"met": "green", "missed": "bold red", "skipped": "yellow"}


def show(console: Console, table: Table) -> None:
    shown = rich.table.Table(*table.header, title=table.title, title_justify="left", box=rich.box.SIMPLE_HEAD)
    for row in table.rows:
        shown.add_row(*(Text(cell, style=VERDICT_STYLES.get(cell, "")) for cell in row))
    console.print(shown)
