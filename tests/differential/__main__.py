"""The long differential run. Each body has a seed, which is printed with any difference."""

import argparse
import collections
import faulthandler
import itertools
import multiprocessing
import os
import random
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from tests.differential import generator, run

_SIZE, _BODIES_PER_PROCESS = 40, 60


def _jobs(seed, pairs):
    seeds = itertools.count(seed)
    for kind, size in (("system", 2 * _SIZE), ("chunk_system", _SIZE // 2)) if pairs else ():
        cases = [(source, 1) for source in generator.every_pair(kind == "chunk_system")]
        yield from ((kind, cases[n : n + size], next(seeds)) for n in range(0, len(cases), size))
    yield from ((*run.cases_of(seed, _SIZE), seed) for seed in seeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--expressions", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="of the first body")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument(
        "--pairs", action=argparse.BooleanOptionalAction, default=True, help="all types, first"
    )
    options = parser.parse_args()
    counts, start, jobs = collections.Counter(), time.monotonic(), _jobs(options.seed, options.pairs)
    print("first seed", options.seed, flush=True)
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as os.environ["ECSJOBS_CACHE"],
        ProcessPoolExecutor(
            options.processes, spawn, faulthandler.enable, max_tasks_per_child=_BODIES_PER_PROCESS
        ) as pool,
    ):
        running = collections.deque(
            pool.submit(run.compare, *next(jobs)) for _ in range(options.processes + 1)
        )
        while running:
            report = running.popleft().result()
            counts += report.counts
            counts.update(refused=len(report.refusals), failures=len(report.differences))
            for text in (*report.differences, *(f"refused: {text}" for text in report.refusals)):
                print(text, end="\n\n")
            print(f"{time.monotonic() - start:.0f} s: {dict(counts)}", flush=True)
            if counts["expressions"] < options.expressions:
                running.append(pool.submit(run.compare, *next(jobs)))
    sys.exit(counts["failures"] > 0)


if __name__ == "__main__":
    main()
