"""How many CPUs this process may really use."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def count(root: Path = Path("/")) -> int:
    # `joblib.cpu_count` is this too, but gives 1 if joblib may not start processes, and we start threads.
    from joblib.externals.loky import cpu_count

    return min([cpu_count(), *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    """The CPU quota of this process's Linux cgroup and of each above it. loky reads only the topmost."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers:  # version 2
            mount, names = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or a quota of "max"
                quota, period = map(int, " ".join((mount / folder / n).read_text() for n in names).split())
                if quota > 0:
                    yield math.ceil(quota / period)
