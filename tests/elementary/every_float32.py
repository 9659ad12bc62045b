"""Checks every float32 for the functions of one argument, against NumPy and SciPy in float64.

python -m tests.elementary.every_float32 [function ...]
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import special

from tests.elementary.bodies import BINARY, UNARY, evaluate, schedule_for

OTHER_NAMES = {"lgamma": "gammaln", "pow": "power"} | {
    name: f"arc{name[1:]}" for name in UNARY + BINARY if name.startswith("a")
}
TWINS = {
    name: getattr(np, twin := OTHER_NAMES.get(name, name), None) or getattr(special, twin)
    for name in UNARY + BINARY
}
BLOCK = 1 << 20
MOST_ULPS = 2


def worst_error(name, bits):
    """In units in the last place, and the number at which it is."""
    x, info = bits.view(np.float32), np.finfo(np.float32)
    with np.errstate(all="ignore"):
        exact, found = TWINS[name](x.astype(np.float64)), evaluate(schedule_for(name, np.float32), x)
        rounded = exact.astype(np.float32)
        if name.endswith("gamma"):  # SciPy's differ from C's at the poles, which another test has
            rounded = np.where((x <= 0) & (x == np.floor(x)), found, rounded)
            exact = np.where((x <= 0) & (x == np.floor(x)), found, exact)
        exponents = np.maximum(np.frexp(exact)[1] - 1, info.minexp)
        errors = np.ldexp(abs(found - exact), info.nmant - np.where(exact == 0, info.minexp, exponents))
    agree = (found == rounded) | np.isnan(found) & np.isnan(rounded)
    errors = np.where(np.isfinite(errors) & np.isfinite(rounded), errors, np.where(agree, 0, np.inf))
    return float(errors.max()), float(x[errors.argmax()])


def worst_in_block(name, first):
    return worst_error(name, np.arange(first, first + BLOCK, dtype=np.int64).astype(np.uint32))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", metavar="function", help=", ".join(UNARY))
    names, failed = parser.parse_args().functions or UNARY, False
    if unknown := set(names) - set(UNARY):
        parser.error(f"no function {unknown.pop()}")
    with ProcessPoolExecutor() as pool:
        for name in names:
            firsts = range(0, 2**32, BLOCK)
            error, x = max(pool.map(worst_in_block, [name] * len(firsts), firsts, chunksize=16))
            print(f"{name}: at most {error:.3f} ulp, at {x!r}", flush=True)
            failed |= error > MOST_ULPS
    return failed


if __name__ == "__main__":
    sys.exit(main())
