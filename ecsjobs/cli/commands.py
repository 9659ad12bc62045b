"""The subcommands. Options go before the script; all that follows it is the script's."""

import contextlib
import os
import threading
import time
import webbrowser
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from ecsjobs.cli import scripts
from ecsjobs.cli.comparison import Times, comparison
from ecsjobs.explorer import new_explorer
from ecsjobs.native import cache as kernel_cache
from ecsjobs.profiling import trace as tracing
from ecsjobs.profiling import tuning
from ecsjobs.profiling.units import counted
from ecsjobs.runtime.observers import RunRequest, observing
from ecsjobs.schema import limits
from ecsjobs.schema.errors import EcsError
from ecsjobs.world.many import Worlds

app = typer.Typer(
    help="Explore, profile, explain and tune an unchanged script.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_TAKES_A_SCRIPT = {"allow_interspersed_args": False}
_NO_FRAME = "{} ran no frame in its main thread. It must call `schedule.run(world)`."

Script = Annotated[Path, typer.Argument(help="A Python script.")]
Module = Annotated[bool, typer.Option("-m", help="SCRIPT is a module's name, as for `python -m`.")]
Arguments = Annotated[list[str] | None, typer.Argument(help="The script's own arguments.")]
SavedTrace = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A .json or .html trace.")]


def _fail(message: object, status: int = 1) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(status)


def _require_script(script: Path, module: bool) -> None:
    if not module and not script.is_file():
        problem = "is a folder" if script.is_dir() else "does not exist"
        _fail(f"{script} {problem}. Give a script's path, or `-m` and a module's name.", 2)


def _run(script: Path, module: bool, arguments: list[str] | None, limit: scripts.FrameLimit) -> int:
    _require_script(script, module)
    with observing(limit):
        return scripts.run(script, module, arguments or [])


def _writable(path: Path) -> Path:
    """Checked before the script runs, and absolute in case it changes folder."""
    try:
        target = tracing.checked_path(path).absolute()
    except ValueError as error:
        _fail(error, 2)
    if not (target.parent.is_dir() and os.access(target if target.exists() else target.parent, os.W_OK)):
        _fail(f"Cannot write {path}: its folder is missing, or it is read-only.", 2)
    return target


@app.command(context_settings=_TAKES_A_SCRIPT)
def explore(
    script: Script,
    arguments: Arguments = None,
    module: Module = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 picks a free one.")] = 0,
    paused: Annotated[bool, typer.Option("--paused", help="Wait before the first frame.")] = False,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Show a script's worlds live in the browser.

    When the script ends, its worlds can still be explored, until Ctrl-C.
    """
    _require_script(script, module)
    with contextlib.ExitStack() as stack:
        try:
            explorer = stack.enter_context(new_explorer(port, paused, script.name, every_thread=True))
        except (ImportError, EcsError) as error:
            _fail(error)
        typer.echo(f"Exploring {script.name} at {explorer.url}", err=True)
        if not no_browser:  # on a thread, since opening one may last until it is closed
            threading.Thread(target=webbrowser.open, args=[explorer.url], daemon=True).start()
        failures: list[str] = []
        status = scripts.run(script, module, arguments or [], failures.append)
        if status == scripts.INTERRUPTED:
            explorer.end("Ctrl-C stopped the script.")
            raise typer.Exit(status)
        how = f"ended with status {status}" if status else "has ended"
        explorer.end(f"The script {'failed' if failures else how}.", "".join(failures))
        with contextlib.suppress(KeyboardInterrupt):
            print(end="", flush=True)
            typer.echo(f"{script.name} {how}. The explorer stays open until Ctrl-C.", err=True)
            while True:
                time.sleep(0.5)  # short, in case another thread is the one that gets the signal
    raise typer.Exit(status)


@app.command(context_settings=_TAKES_A_SCRIPT)
def profile(
    script: Script,
    arguments: Arguments = None,
    module: Module = False,
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            dir_okay=False,
            help="A .html report or a .json trace for Perfetto. Repeatable. By default SCRIPT.profile.html.",
        ),
    ] = None,
    frames: Annotated[
        int | None, typer.Option(min=1, help="Stop after so many frames of a schedule.")
    ] = None,
    spans_per_worker: Annotated[
        int, typer.Option(min=1, max=tracing.MOST_SPANS_PER_WORKER, help="The most spans kept.")
    ] = tracing.SPANS_PER_WORKER,
) -> None:
    """Show where a script's frames spend their time, and write a report."""
    default = Path(f"{script.name.removesuffix('.py')}.profile.html")
    targets = [_writable(path) for path in output or [default]]
    with tracing.record(spans_per_worker) as trace:
        status = _run(script, module, arguments, scripts.FrameLimit(frames))
    summary = trace.summary()
    if not summary.profiles and not summary.lost_spans:
        _fail(_NO_FRAME.format(script) if not status else f"{script} ended before a frame did.", status or 1)
    try:
        for target in targets:  # before printing, which a closed pipe would cut short
            trace.save(target, title=script.name)
    except OSError as error:
        typer.echo(f"\n{summary}")
        _fail(error)
    typer.echo("\n".join(["", summary, *(f"Wrote {target}" for target in targets)]))
    raise typer.Exit(status)


@app.command(context_settings=_TAKES_A_SCRIPT)
def explain(
    script: Script,
    arguments: Arguments = None,
    module: Module = False,
    whole: Annotated[bool, typer.Option("--whole", help="Run the script to its end.")] = False,
) -> None:
    """Print the plan of each schedule that a script makes.

    The script is stopped where a schedule would start its second frame.
    """
    collector = scripts.ScheduleCollector()
    with observing(collector):
        status = _run(script, module, arguments, scripts.FrameLimit(None if whole else 1))
    if not (schedules := collector.schedules):
        _fail(f"{script} made no Schedule.", status or 1)
    typer.echo("\n\n".join(dict.fromkeys(f"{schedule!r}\n{schedule.explain()}" for schedule in schedules)))
    raise typer.Exit(status)


@app.command(context_settings=_TAKES_A_SCRIPT)
def tune(
    script: Script,
    arguments: Arguments = None,
    module: Module = False,
    after: Annotated[int, typer.Option(min=0, help="The frames that the script runs first.")] = 1,
    frames: Annotated[int, typer.Option(min=1, help="The frames in a trial.")] = 20,
    trials: Annotated[int, typer.Option(min=1, help="The trials of each count.")] = 7,
    workers: Annotated[
        list[int] | None,
        typer.Option("--workers", "-w", min=1, max=limits.WORKERS, help="A count to try. Repeatable."),
    ] = None,
) -> None:
    """Find the best worker count for a script's main loop.

    That is the first schedule to run more than --after frames, or else the last one run.
    """
    tuned = []

    def measure(call: RunRequest) -> None:
        tuned.append(call)
        count = len(call.world)
        what = counted(count, "world") if isinstance(call.world, Worlds) else f"a world with {count:,} alive"
        typer.echo(f"Tuning {call.schedule!r} on copies of {what}")
        found = tuning.tune(call.schedule, call.world, frames, call.dt, workers or None, trials, call.fuse)
        typer.echo(found)

    status = _run(script, module, arguments, limit := scripts.FrameLimit(after, measure))
    if not status and not tuned:
        try:
            measure(limit.latest) if limit.latest else _fail(_NO_FRAME.format(script))
        except EcsError as error:
            _fail(error)
    raise typer.Exit(status)


@app.command()
def compare(before: SavedTrace, after: SavedTrace) -> None:
    """Show how frame and system times changed between two saved traces."""
    try:
        typer.echo(comparison(Times.read(before), Times.read(after)))
    except (EcsError, OSError) as error:
        _fail(error)


@app.command()
def cache(clear: Annotated[bool, typer.Option("--clear", help="Delete the compiled code.")] = False) -> None:
    """Show or clear the cache of compiled code."""
    try:
        files = kernel_cache.files()
        if clear:
            for _, _, path in files:
                Path(path).unlink(missing_ok=True)
            kernel_cache.delete_drafts()
    except OSError as error:
        _fail(error)
    summary = f"{counted(len(files), 'file')}, {sum(size for _, size, _ in files) / 1e6:.1f} MB"
    typer.echo(f"{kernel_cache.folder()}: {'deleted ' * clear}{summary}")
