"""Rewrites the results in docs/performance.md and docs/tuning.md, the charts, and results.json."""

from pathlib import Path

from benchmarks.harness.results import Result, Table, load, save
from benchmarks.harness.toolchain import CHECKOUT
from benchmarks.report import charts, tables
from benchmarks.workloads import WORKLOADS

BEGIN, END = "<!-- results:begin -->", "<!-- results:end -->"


def publish(fresh: dict[str, Result], checkout: Path = CHECKOUT) -> Path:
    """Workloads missing from `fresh` keep their stored figures."""
    page, store = checkout / "docs" / "performance.md", checkout / "benchmarks" / "results.json"
    known = load(store) | fresh
    results = {name: known[name] for name in WORKLOADS if name in known}
    # Stored first, so that a fault in the page or a chart doesn't lose the run.
    save(results, store)
    blocks = [_markdown(tables.targets(results), heading="###")]
    for name, result in results.items():
        if name == "tuning":
            _fill(page.with_name("tuning.md"), list(map(_markdown, result.tables)))
        else:
            blocks += _section(name, result, page.parent)
    _fill(page, [*blocks, "### Hardware and versions", *map(_markdown, tables.machines(results))])
    return page


def _fill(page: Path, blocks: list[str]) -> None:
    before, _, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"{page} needs a line {BEGIN} and, after it, a line {END}")
    page.write_text("\n\n".join([before + BEGIN, *blocks, END + after]), encoding="utf-8")


def _section(name: str, result: Result, docs: Path) -> list[str]:
    blocks = [_markdown(table) for table in tables.details(result)]
    blocks += [f"Skipped {reason}." for reason in result.skipped]
    if races := charts.worth_drawing(result.races):
        image = f"images/benchmark-{name}.svg"
        (docs / image).parent.mkdir(exist_ok=True)
        charts.draw(races, docs / image)
        blocks.insert(0, f"![The times of {name}, as in the table below]({image})")
    return [f"### {name}", f"{WORKLOADS[name]}. `python -m benchmarks {name}`", *blocks] if blocks else []


def _markdown(table: Table, heading: str = "####") -> str:
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    title = f"{heading} {table.title}\n\n" if table.title else ""
    return title + "\n".join(f"| {' | '.join(row)} |" for row in rows)
