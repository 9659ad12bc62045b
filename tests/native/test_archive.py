"""The prebuilt runtime: it is used where it fits, and never where it does not."""

import shutil
import zipfile
from pathlib import Path

import pytest

import ecsjobs
from ecsjobs.native import sources, toolchain

PACKAGE = Path(ecsjobs.__file__).parent
NAME = sources.archive_name(toolchain.BUILD)
pytestmark = pytest.mark.skipif(not (PACKAGE / NAME).exists(), reason="run `python -m ecsjobs.building`")

# It prints the next id, how many modules were compiled, and how many of the runtime's went through numba.
SCRIPT = """
    import ecsjobs as ecs
    from ecsjobs.native import cache, entry

    define, defined = entry.Entry.define, []
    entry.Entry.define = lambda self, module: defined.append(define(self, module))
    print(ecs.World().spawn().index, cache.statistics.compiled > 0, bool(defined))
"""


@pytest.fixture
def package(tmp_path):
    """A copy beside the script, which therefore imports it."""
    return shutil.copytree(PACKAGE, tmp_path / "ecsjobs", ignore=shutil.ignore_patterns("__pycache__"))


def test_a_first_run_compiles_none_of_the_runtime(python, package, tmp_path):
    assert python(SCRIPT, ECSJOBS_CACHE=tmp_path / "empty") == "0 False False"


def test_another_processor_only_finishes_the_llvm_code(python, package, tmp_path):
    assert python(SCRIPT, ECSJOBS_CACHE=tmp_path / "empty", NUMBA_CPU_NAME="generic") == "0 True False"


def test_after_an_edit_the_new_source_runs(python, package, tmp_path):
    path = package / "storage" / "records.py"
    path.write_text(path.read_text().replace("<< INDEX_BITS | index", "<< INDEX_BITS | index + 5"))
    assert python(SCRIPT, ECSJOBS_CACHE=tmp_path / "empty") == "5 True True"


def test_damaged_machine_code_is_passed_over(python, package, tmp_path):
    content = bytearray((package / NAME).read_bytes())
    with zipfile.ZipFile(package / NAME) as archive:
        for member in (each for each in archive.infolist() if each.filename.startswith("machine/")):
            content[member.header_offset + 100 + member.compress_size // 2] ^= 0x10
    (package / NAME).write_bytes(content)
    assert python(SCRIPT, ECSJOBS_CACHE=tmp_path / "empty") == "0 True False"
