"""The command line: picks workloads, runs each in its own process, and reports."""

import argparse
import time
from collections.abc import Sequence

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from benchmarks.harness.processes import ProcessFailed, in_new_process
from benchmarks.harness.results import Result
from benchmarks.report import page, tables, terminal
from benchmarks.workloads import WORKLOADS

WORKLOAD_TIMEOUT = 900


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    if options.pages:
        page.publish({})
        return 0
    names = list(dict.fromkeys(options.workloads or WORKLOADS))
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 120
    results = _run_all(names, options.quick, console)
    if results and not options.quick:
        terminal.show(console, tables.targets(results))
    if results and options.write:
        page.publish(results)
        console.print("Wrote benchmarks/results.json, and the figures in README.md and docs/")
    failed = [name for name in names if name not in results]
    if failed:
        console.print(f"Failed: {', '.join(failed)}", style="bold red")
    return 1 if failed else 0


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time ecsjobs beside its peers, and check every side's result.",
        epilog="workloads:\n" + "\n".join(f"  {name:<15}{about}" for name, about in WORKLOADS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", metavar="workload", help="default: all")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="small sizes: check results, report no times")
    mode.add_argument(
        "--write", action="store_true", help="record the results, and update the pages and charts"
    )
    mode.add_argument("--pages", action="store_true", help="run nothing: update them from results.json")
    options = parser.parse_args(arguments)
    if options.pages and options.workloads:
        parser.error("--pages runs no workload; to run some and record them, use --write")
    for name in options.workloads:
        if name not in WORKLOADS:
            parser.error(f"no workload `{name}`; choose from {', '.join(WORKLOADS)}")
    return options


def _run_all(names: list[str], quick: bool, console: Console) -> dict[str, Result]:
    results = {}
    status = TextColumn("{task.description} {task.fields[step]}", markup=False)
    columns = SpinnerColumn(), MofNCompleteColumn(), TimeElapsedColumn(), status
    # Redrawn once a second: the display shares its cores with what is being timed.
    with Progress(*columns, console=console, transient=True, refresh_per_second=1) as progress:
        task = progress.add_task("", total=len(names), step="")
        for done, name in enumerate(names):
            progress.update(task, description=name, completed=done, step="")
            started = time.perf_counter()
            try:
                results[name] = in_new_process(
                    "benchmarks.harness.bench:run_workload",
                    name,
                    quick,
                    timeout=WORKLOAD_TIMEOUT,
                    on_step=lambda step: progress.update(task, step=step),
                )
            except ProcessFailed as failure:
                console.print(f"{name}: failed\n{failure}", style="red", soft_wrap=True)
                continue
            console.print(f"{name}: results checked ({time.perf_counter() - started:.0f} s)", style="green")
            for reason in results[name].skipped:
                console.print(f"  skipped {reason}", style="yellow", soft_wrap=True)
            if not quick:
                for table in tables.details(results[name]):
                    terminal.show(console, table)
    return results
