"""Makes a kernel's LLVM code give the same bits on every machine, and says where it cannot.

It works on the linked code, so it covers numba's own functions and users' `@vectorize` helpers too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from ecsjobs.kernels.elementary import library
from ecsjobs.native.emitting import KEEPER, Rewriter

_NAMES = "|".join(sorted(library.NAMES, key=len, reverse=True))
# The C library's names, as in `sinf` or `_hypot`; and LLVM's or ours, as in `llvm.sin.v4f32`.
_C_FUNCTION = re.compile(rf"(?:numba_|_)?({_NAMES})(f?)")
_INTRINSIC = re.compile(rf"(?:llvm|ecsjobs)\.({_NAMES})\.(?:v(\d+))?f(32|64)")
_DECLARED = re.compile(r'(?m)^declare [^@\n]*@"?([\w.]+)"?\(.*$')
_CALLED = re.compile(r'@"?([\w.]+)"?\(')
_TO_INTEGER = re.compile(r"= (fpto[su]i) (float|double) (\S+) to (i\d+)")
_HASH_SECRET = re.compile(r"(?m)^(@_numba_hashsecret_\w+) = external .*$")
_FAST_MATH = re.compile(
    r"(?m)= (?:tail )?(?:f[a-z]+|call) (?:\w+ )*?(?:fast|reassoc|contract|afn|arcp) |@llvm\.fmuladd"
)
_RANDOM_STATE = re.compile(r"@numba_get_(?:np|py)_random_state")
# Exact functions of the C library, which every system computes alike.
_EXACT = re.compile(
    r"mem(?:cpy|move|set|cmp)|bcmp|strlen|puts|printf|(?:sqrt|floor|ceil|trunc|rint|round|fmod|nextafter|ldexp|frexp)f?"
)
_RUNTIME = ("numba_", "NRT_", "Py", "_Py", "nrt_", "ecsjobs.storage.")


def symbol(name: str, width: int) -> str:
    """What to call for one of `elementary`'s functions that numba doesn't reach by itself."""
    return f"ecsjobs.{name}.f{width}"


def _ours(declared: str) -> tuple[str, str, int, int] | None:
    """A stand-in's symbol, and the name, width and lane count of the function."""
    if match := _INTRINSIC.fullmatch(declared):
        return f"ours.{declared}", match[1], int(match[3]), int(match[2] or 0)
    if match := _C_FUNCTION.fullmatch(declared):
        return f"ours.{declared}", match[1], 32 if match[2] else 64, 0
    return None


def _saturating(match: re.Match[str]) -> str:
    """What a float that doesn't fit becomes is up to the processor. This gives what a field would store."""
    instruction, kind, value, target = match.groups()
    wide = instruction if target == "i64" else "fptosi"
    call = f"call i64 @llvm.{wide}.sat.i64.{'f32' if kind == 'float' else 'f64'}({kind} {value})"
    return f"= {call}" if target == "i64" else f"= call {target} @ours.to_{target}.{kind}({kind} {value})"


def _narrowing(kind: str, target: str) -> str:
    return (
        f"define internal {target} @ours.to_{target}.{kind}({kind} %x) alwaysinline {{\n"
        f"  %wide = call i64 @llvm.fptosi.sat.i64.{'f32' if kind == 'float' else 'f64'}({kind} %x)\n"
        f"  %cut = trunc i64 %wide to {target}\n  ret {target} %cut\n}}"
    )


class Portable(Rewriter):
    def __init__(self, views_floats: bool = False, refusal: Callable[[], Exception] = ValueError) -> None:
        """`refusal` makes the error for code that draws from numba's generator: each thread has its own."""
        self._has_fast_math, self._views_floats, self._refusal = False, views_floats, refusal

    def rewritten(self, text: str) -> Sequence[str]:
        if _RANDOM_STATE.search(text):
            raise self._refusal()
        self._has_fast_math = bool(_FAST_MATH.search(text))
        found = {name: ours for name in _DECLARED.findall(text) if (ours := _ours(name))}
        narrow = {(match[2], match[4]) for match in _TO_INTEGER.finditer(text) if match[4] != "i64"}
        changed = _CALLED.sub(lambda call: f"@{found[call[1]][0]}(" if call[1] in found else call[0], text)
        changed = _TO_INTEGER.sub(_saturating, changed)
        changed = _HASH_SECRET.sub(r"\1 = internal constant i64 0", changed)  # as with PYTHONHASHSEED=0
        changed = "\n".join([changed, *(_narrowing(*pair) for pair in sorted(narrow))])
        if found:
            return [changed, str(library.stand_ins(found.values(), KEEPER))]
        return [changed] if changed != text else []

    def definitions(self, declared: Sequence[str]) -> str | None:
        ours = [name for name in declared if name.startswith(library.PREFIX)]
        return str(library.definitions(ours)) if ours else None

    def caveats(self, needs: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(self._caveats(needs)))

    def _caveats(self, needs: Sequence[str]) -> Iterator[str]:
        if self._has_fast_math:
            yield "it calls code that was compiled with `fastmath`"
        if self._views_floats:
            yield "it takes a `view` of floats, and the bits of a NaN depend on the processor"
        for name in needs:
            if name.startswith(("numba_xx", "numba_ez_", "numba_raw_")):
                yield "it calls BLAS or LAPACK, as `np.dot`, `@` and `np.linalg` do"
            elif name.startswith("numba_cpow"):
                yield "it raises a complex number to a power, which the system's library does"
            elif not (name.startswith(_RUNTIME) or _EXACT.fullmatch(name)):
                yield f"it calls the C function `{name}`"
