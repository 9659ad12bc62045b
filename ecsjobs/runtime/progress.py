"""The bar that `run` and `sweep` show on standard error."""

from __future__ import annotations

import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_BATCH_SECONDS = 0.05


def new_bar() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True), redirect_stdout=False)


def in_batches(frames: int) -> Iterator[int]:
    """Sizes that add up to `frames`, each of which takes about as long as the bar's redraw."""
    with new_bar() as bar:
        task, batch = bar.add_task("Frames", total=frames), 1
        while frames:
            start, batch = time.perf_counter(), min(batch, frames)
            yield batch
            bar.advance(task, batch)
            frames -= batch
            batch = batch * 2 if time.perf_counter() - start < _BATCH_SECONDS else max(batch // 2, 1)
