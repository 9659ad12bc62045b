"""The summary's figures as JSON. Both kinds of saved trace hold them, for `compare` to read."""

from __future__ import annotations

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ecsjobs.profiling.summary import Summary

FORMAT = "ecsjobs trace 1"
_IN_A_REPORT = re.compile(r'<script type="application/json" id="figures">([^<]*)</script>')


def of(summary: Summary) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "compile_ns": summary.compile_ns,
        "lost_spans": summary.lost_spans,
        "warnings": summary.warnings,
        "profiles": [asdict(profile) for profile in summary.profiles],
    }


def read(path: Path) -> dict[str, Any]:
    """Raises ValueError, LookupError, TypeError or RecursionError if the file is no trace."""
    text = path.read_text(encoding="utf-8")
    embedded = _IN_A_REPORT.search(text) if text.startswith("<") else None
    found = json.loads(embedded[1]) if embedded else json.loads(text)["otherData"]
    if found["format"] != FORMAT:
        raise ValueError(found["format"])
    return found
