"""What keeps the source readable, where a linter has no rule for it."""

import ast
import collections
from pathlib import Path

import networkx as nx

ROOT = Path(__file__).parents[2]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in (ROOT / "ecsjobs").rglob("*.py")
}


def test_no_modules_import_each_other_in_a_circle():
    imports = nx.DiGraph()
    for module, tree in TREES.items():
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                imports.add_edge(module, name if name in TREES else node.module)
    assert imports.has_edge("ecsjobs.runtime.schedule", "ecsjobs.runtime.driver")
    assert [group for group in nx.strongly_connected_components(imports) if len(group) > 1] == []


def test_a_class_name_means_one_thing():
    classes = (node for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    counts = collections.Counter(node.name for node in classes)
    assert counts["World"] == 1
    assert [name for name, count in counts.items() if count > 1] == []
