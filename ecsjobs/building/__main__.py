"""Writes the archive that `native.archive` reads. Run it after an edit, to start fast again."""

from __future__ import annotations

import concurrent.futures
import multiprocessing
import tempfile
import zipfile
from pathlib import Path

import ecsjobs
from ecsjobs.building.members import members_for, prebuilt_names
from ecsjobs.jobs import cpus
from ecsjobs.native import sources, toolchain

_MOST_PROCESSES = 8  # each imports numba, and compiles again what its functions share with another's
_NEIGHBOURS = 4  # functions that go to one process together, since neighbours share the most


def main() -> None:
    folder, context = Path(ecsjobs.__file__).parent, multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        with (
            concurrent.futures.ProcessPoolExecutor(min(cpus.count(), _MOST_PROCESSES), context) as pool,
            zipfile.ZipFile(draft := Path(scratch, "draft"), "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            archive.comment = sources.builder()
            for build, members in pool.map(members_for, prebuilt_names(), chunksize=_NEIGHBOURS):
                if build != toolchain.BUILD:
                    raise SystemExit("The source changed while the runtime was being built. Build it again.")
                for name, content in members.items():
                    archive.writestr(name, content)
        for stale in folder.glob(sources.archive_name("*")):
            stale.unlink()
        draft.replace(folder / sources.archive_name(toolchain.BUILD))


if __name__ == "__main__":
    main()
