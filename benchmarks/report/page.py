"""Writes results.json, and from it the charts and each region that the README and the manual mark."""

from pathlib import Path

from benchmarks.harness.results import Result, Table, load, save
from benchmarks.harness.toolchain import CHECKOUT
from benchmarks.report import charts, headlines, tables
from benchmarks.workloads import WORKLOADS


def publish(fresh: dict[str, Result], checkout: Path = CHECKOUT) -> None:
    """Workloads missing from `fresh` keep their stored figures."""
    docs, store = checkout / "docs", checkout / "benchmarks" / "results.json"
    known = load(store) | fresh
    results = {name: known[name] for name in WORKLOADS if name in known}
    # Stored first, so that a fault in a page or a chart doesn't lose the run.
    save(results, store)

    sections = [block for name in WORKLOADS for block in _section(name, results.get(name), docs)]
    _fill(docs / "benchmarks.md", "results", sections)
    _fill(docs / "benchmarks.md", "machines", list(map(_markdown, tables.machines(results))))
    if "tuning" in results:
        _fill(docs / "tuning.md", "results", list(map(_markdown, results["tuning"].tables)))
    _fill(docs / "performance.md", "others", [_markdown(headlines.others(results))])
    _fill(docs / "performance.md", "targets", _targets(results))
    for page in docs / "performance.md", checkout / "README.md":
        _fill(page, "frame8", [_markdown(headlines.frame8(results)), headlines.hardware(results)])


def markers(region: str) -> tuple[str, str]:
    return f"<!-- {region}:begin -->", f"<!-- {region}:end -->"


def _fill(page: Path, region: str, blocks: list[str]) -> None:
    begin, end = markers(region)
    before, _, rest = page.read_text(encoding="utf-8").partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{page} needs a line {begin} and, after it, a line {end}")
    page.write_text("\n\n".join([before + begin, *blocks, end + after]), encoding="utf-8")


def _targets(results: dict[str, Result]) -> list[str]:
    table = tables.targets(results)
    verdicts = [verdict for *_, verdict in table.rows]
    rows = [
        [name and headlines.link(name), *cells, "**missed**" if verdict == "missed" else verdict]
        for name, *cells, verdict in table.rows
    ]
    return [f"{verdicts.count('met')} of {len(verdicts)} are met.", _markdown(Table("", table.header, rows))]


def _section(name: str, result: Result | None, docs: Path) -> list[str]:
    """Every workload has one, so that links to it hold before it has run."""
    opening = [f"### {name}", f"{WORKLOADS[name]}. `python -m benchmarks {name}`"]
    if result is None:
        return [*opening, "No result is recorded yet."]
    if name == "tuning":
        return [*opening, "Its figures stand in [Tuning](tuning.md#what-each-change-is-worth)."]
    blocks = [_markdown(table) for table in tables.details(result)]
    blocks += [f"Skipped {reason}." for reason in result.skipped]
    chart = docs / "images" / f"benchmark-{name}.svg"
    if races := charts.worth_drawing(result.races):
        chart.parent.mkdir(exist_ok=True)
        charts.draw(races, chart)
        blocks.insert(0, f"![The times of {name}, as in the table below](images/{chart.name})")
    else:
        chart.unlink(missing_ok=True)
    return [*opening, *(blocks or ["Its figures stand among the [targets](performance.md#targets)."])]


def _markdown(table: Table) -> str:
    rows = [table.header, ["---"] * len(table.header), *table.rows]
    title = f"#### {table.title}\n\n" if table.title else ""
    return title + "\n".join(f"| {' | '.join(row)} |" for row in rows)
