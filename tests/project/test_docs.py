"""The manual: its code runs and prints what it shows, and its links lead somewhere.

A `python` block is run, in one namespace with the page's earlier ones. A `text` block directly after it is
its exact output. To errors, each block is a file of its own, example.py.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(
    r"^(?P<indent> *)```(?P<language>\w*)\n(?P<body>.*?)^(?P=indent)```$\s*?(?=^ *\S|\Z)", re.M | re.S
)
LINK = re.compile(r"""\]\(([^)\s]+)[^)]*\)|\b(?:src|href)=["']([^"']+)|^\[[^]]+\]: +(\S+)""", re.M)
RUNNER = """
    import contextlib, io, json, pathlib, sys, types

    sys.modules["__main__"], runner = types.ModuleType("__main__"), sys.modules["__main__"]
    printed = []
    for path in {paths!r}:
        code = compile(pathlib.Path(path).read_text(encoding="utf-8"), path, "exec")
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(code, vars(sys.modules["__main__"]))
        printed.append(output.getvalue())
    pathlib.Path({report!r}).write_text(json.dumps(printed))
"""

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Snippet(NamedTuple):
    line: int
    source: str
    shown: str | None


def snippets(text):
    def body(fence):
        return re.sub(f"(?m)^{fence['indent']}", "", fence["body"])

    fences = {fence.start(): fence for fence in FENCE.finditer(text)}
    for start, fence in fences.items():
        if fence["language"] == "python":
            following = fences.get(fence.end())
            shown = body(following) if following and following["language"] == "text" else None
            yield Snippet(text.count("\n", 0, start) + 1, body(fence), shown)


def trimmed(output):
    return "\n".join(line.rstrip() for line in output.rstrip().splitlines())


def check_snippets(text, python, folder):
    found, report = list(snippets(text)), folder / "printed.json"
    paths = [folder / f"block_at_line_{snippet.line}" / "example.py" for snippet in found]
    for path, snippet in zip(paths, found, strict=True):
        path.parent.mkdir()
        path.write_text(snippet.source, encoding="utf-8")
    python(RUNNER.format(paths=list(map(str, paths)), report=str(report)), as_file=False)
    for snippet, printed in zip(found, json.loads(report.read_text()), strict=True):
        if snippet.shown is not None:
            assert trimmed(printed) == trimmed(snippet.shown), f"the block at line {snippet.line}"


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for groups in LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page))):
        link = urlsplit(written := "".join(groups))
        target = page.parent / unquote(link.path) if link.path else page
        if link.scheme:
            continue
        if not target.exists() or (
            link.fragment and target.suffix == ".md" and link.fragment not in anchors(target)
        ):
            yield written


@each_page
def test_its_code_prints_what_it_shows(page, python, tmp_path):
    if "import duckdb" in page.read_text(encoding="utf-8"):
        pytest.importorskip("duckdb")
    check_snippets(page.read_text(encoding="utf-8"), python, tmp_path)


@each_page
def test_its_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_wrong_output_is_noticed(python, tmp_path):
    page = "```python\nx = 1\n```\nSo:\n```text\n0\n```\n```py\n?\n```\n"
    page += "1. Then\n   ```python\n   print(x)\n   ```\n\n   ```text\n   2\n   ```\n"
    assert list(snippets(page)) == [(1, "x = 1\n", None), (12, "print(x)\n", "2\n")]
    with pytest.raises(AssertionError, match="the block at line 12"):
        check_snippets(page, python, tmp_path)


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`, c\n[1](page.md#a-b-c) [2](#d) ![3](e.png) <img src='f.png'> `g[0](h)` [4](https://example.com)"
    )
    assert list(broken_links(page)) == ["#d", "e.png", "f.png"]
