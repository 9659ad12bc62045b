"""Runs mypy and pyright as a new user would, with no configuration, on the manual, examples/ and samples.

They must report each line that ends in `# error`, and no other. With our plugin, mypy must report the same
in the samples, but for the lines that end in `# error without the plugin`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.project.test_docs import PAGES, ROOT, snippets

ERROR, WITHOUT_PLUGIN = "# error", "# error without the plugin"


def page_as_module(page):
    """Its snippets, each at the lines that it has in the page."""
    lines = []
    for snippet in snippets(page.read_text(encoding="utf-8")):
        lines += [""] * (snippet.line - len(lines)) + snippet.source.splitlines()
    return "\n".join(lines)


def lay_out(folder):
    """A user's project, and beside it the package as if installed. Returns the origin of each module."""
    shutil.copytree(ROOT / "ecsjobs", folder / "site/ecsjobs", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "plugin.ini").write_text("[mypy]\nplugins = ecsjobs.mypy_plugin\n")
    origins = {f"manual/{page.stem.replace('-', '_')}.py": page for page in PAGES}
    origins |= {str(path.relative_to(ROOT)): path for path in ROOT.glob("examples/**/*.py")}
    origins |= {f"samples/{path.name}": path for path in ROOT.glob("tests/typed/samples/*.py")}
    modules = {folder / "project" / name: origin for name, origin in origins.items()}
    for module, origin in modules.items():
        module.parent.mkdir(parents=True, exist_ok=True)
        (module.parent / "__init__.py").touch()
        text = page_as_module(origin) if origin.suffix == ".md" else origin.read_text(encoding="utf-8")
        module.write_text(text.replace("# type: ignore", "#"), encoding="utf-8")  # nothing is excused
    return modules


def output_of(folder, *command):
    environment = os.environ | {"PYTHONPATH": str(folder / "site")}
    done = subprocess.run(
        [sys.executable, "-m", *command],
        cwd=folder / "project",
        env=environment,
        capture_output=True,
        text=True,
    )
    if done.returncode not in (0, 1) or done.stderr:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def mypy(folder, target, configuration="", cache="../cache"):
    # Whether pandas and networkx have stubs is not up to us.
    options = "--check-untyped-defs", "--disable-error-code=import-untyped", "--output=json"
    command = "mypy", f"--config-file={configuration}", f"--cache-dir={cache}", *options
    # As on a user's second run, the package comes from mypy's cache, where some types fare differently.
    output_of(folder, *command, "-c", "import ecsjobs")
    for line in output_of(folder, *command, target).strip().splitlines():
        if (found := json.loads(line))["severity"] == "error":
            yield folder / "project" / found["file"], found["line"], found["message"]


def pyright(folder):
    # With `--outputjson`, its launcher does not look online for a newer version.
    report = output_of(folder, "pyright", "--outputjson", "--pythonpath", sys.executable)
    for found in json.loads(report)["generalDiagnostics"]:
        if found["severity"] == "error":
            yield Path(found["file"]), found["range"]["start"]["line"] + 1, found["message"]


def differences(reports, modules, marks):
    expected = {
        (module, number)
        for module in modules
        for number, line in enumerate(module.read_text(encoding="utf-8").splitlines(), 1)
        if line.endswith(marks)
    }
    reported = {(module, number): message for module, number, message in reports}
    return [
        f"{os.path.relpath(modules.get(module, module))}:{number}: "
        + reported.get((module, number), "this mistake was not reported")
        for module, number in sorted(expected ^ reported.keys())
    ]


def main():
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        folder = Path(name).resolve()
        modules = lay_out(folder)
        samples = {module: origin for module, origin in modules.items() if module.parent.name == "samples"}
        with_plugin = mypy(folder, "samples", "../plugin.ini", "../plugin_cache")
        runs = {
            "mypy": pool.submit(differences, mypy(folder, "."), modules, (ERROR, WITHOUT_PLUGIN)),
            "pyright": pool.submit(differences, pyright(folder), modules, (ERROR, WITHOUT_PLUGIN)),
            "mypy with the plugin": pool.submit(differences, with_plugin, samples, ERROR),
        }
        for checker, run in runs.items():
            print(f"{checker}: {len(run.result())} unexpected", *run.result(), sep="\n  ")
        sys.exit(1 if any(run.result() for run in runs.values()) else 0)


if __name__ == "__main__":
    main()
