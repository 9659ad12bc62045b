"""Checks of the plain numbers that users pass."""

from __future__ import annotations

import math
import numbers
import operator
from typing import Any


def whole_number(name: str, value: Any, least: float = -math.inf) -> int:
    try:
        if not isinstance(value, bool) and (number := operator.index(value)) >= least:
            return number
    except TypeError:
        pass
    bound = f", at least {least}" if least > -math.inf else ""
    raise ValueError(f"`{name}` is a whole number{bound}, not {value!r:.80}.")


def checked_dt(dt: Any) -> float:
    if not isinstance(dt, numbers.Real) or not 0 <= float(dt) < math.inf:
        raise ValueError(f"`dt` is a number of seconds, 0 or more, not {dt!r:.80}.")
    return float(dt)
