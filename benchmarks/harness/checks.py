"""Comparisons of a side's state with the expected one."""

import numpy as np


class WrongResult(Exception):
    """A side's result is not the expected one, so its time means nothing."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise WrongResult(problem)


def require_identical(actual: np.ndarray, expected: np.ndarray, what: str = "state") -> None:
    """Bit for bit."""
    require(actual.dtype == expected.dtype, f"{what} is {actual.dtype}, not {expected.dtype}")
    _require_same_shape(actual, expected, what)
    bits = f"u{expected.itemsize}"
    _require_few(actual.view(bits) != expected.view(bits), 0, actual, expected, what)


def require_close(
    actual: np.ndarray, expected: np.ndarray, what: str = "state", outlier_share: float = 0.0
) -> None:
    """For sides that round differently, through fused multiply-adds or doubles."""
    _require_same_shape(actual, expected, what)
    wrong = ~np.isclose(actual, expected, rtol=1e-4, atol=1e-3, equal_nan=True)
    _require_few(wrong, int(outlier_share * expected.size), actual, expected, what)


def _require_same_shape(actual: np.ndarray, expected: np.ndarray, what: str) -> None:
    require(actual.shape == expected.shape, f"{what} has shape {actual.shape}, not {expected.shape}")


def _require_few(
    wrong: np.ndarray, allowed: int, actual: np.ndarray, expected: np.ndarray, what: str
) -> None:
    count = np.count_nonzero(wrong)
    if count > allowed:
        first = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
        raise WrongResult(
            f"{what} differs in {count:,} of {wrong.size:,} values; "
            f"at {list(first)} it is {actual[first]!s}, not {expected[first]!s}"
        )
