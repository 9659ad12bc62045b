"""The table of differences in docs/bodies.md, as a second oracle.

Where compiled and plain Python disagree, the case runs as Python again with each operation passed through
here. A row of the table either gives the compiled value, or excuses the case by raising `Excused`.
"""

import ast
import enum
import functools
import operator

import numpy as np

_OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"},
    **{ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and_"},
    **{ast.BitOr: "or_", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
_COMPARISONS = {"lt", "le", "gt", "ge", "eq", "ne"}
_KEEP_LOW_BITS = {"add", "sub", "mul", "and_", "or_", "xor"}
_FLOATS = (float, np.floating)


class Excused(Exception):
    pass


class _Overflowed(int):
    """Past 64 bits, on its way to a mask that leaves only the low ones."""


class Watch:
    def __init__(self):
        self.is_inexact = False
        self._of_either_precision = []  # each could have been a float32 or a Python float

    def operate(self, name, is_masked_later, *given, in_place=False):
        function = getattr(operator, f"i{name.strip('_')}" if in_place else name)
        if any(isinstance(each, np.ndarray) for each in given):
            return self._on_arrays(name, function, given, in_place)
        are_bools = all(isinstance(each, bool | np.bool_) for each in given)
        if are_bools and name in ("and_", "or_", "xor", "invert"):
            return function(*given)
        operands = [_as_pythons(each) for each in given]
        self.is_inexact |= name == "pow" or (name == "truediv" and any(_is_large(each) for each in operands))
        result = _checked(function, operands, is_float=any(isinstance(each, _FLOATS) for each in operands))
        if name in _COMPARISONS:
            return np.bool_(result) if any(isinstance(each, np.generic) for each in given) else result
        if type(result) is not int:
            return result
        has_overflowed = any(type(each) is _Overflowed for each in operands)
        is_mask = name == "and_" and any(type(each) is int and each >= 0 for each in operands)
        signed = operands[:1] if name in ("lshift", "pow") else operands
        top = 2**64 if any(each >= 2**63 for each in signed) else 2**63
        if -(2**63) <= result < top and (is_mask or not has_overflowed):
            return result
        if is_masked_later:
            return _Overflowed(result)
        raise Excused("an integer past 64 bits")

    def _on_arrays(self, name, function, given, in_place):
        operands = [_as_pythons(each) for each in given]
        is_narrow = any(isinstance(a, np.ndarray) and a.dtype.kind in "iu" and a.itemsize <= 2 for a in given)
        if is_narrow and any(each is number for each in given for number in self._of_either_precision):
            raise Excused("a narrow array computes in one precision for both")
        is_whole = all(np.asarray(each).dtype.kind in "biu" for each in operands)
        if is_whole and name in ("floordiv", "mod", "lshift", "rshift") and np.min(operands[1]) <= 0:
            raise Excused("integer arrays are not checked")
        return function(*(operands if in_place else _widened(operands)))

    def call(self, function, *given, **named):
        if "key" in named:
            named["key"] = functools.partial(self.call, named["key"])
        is_math = getattr(function, "__module__", "") == "math"
        if function in (np.where, np.clip, np.minimum, np.maximum):
            skipped = int(function is np.where)
            zeros = [np.signbit(np.asarray(each, float)[np.asarray(each) == 0]) for each in given]
            if not skipped and len({*np.concatenate(zeros)}) > 1:
                raise Excused("a tie of 0.0 and -0.0")
            return function(*given[:skipped], *_widened([_as_pythons(each) for each in given[skipped:]]))
        if not is_math and function not in (int, round, abs, divmod, sum, min, max):
            return function(*given, **named)
        if function is sum:
            total = 0
            for item in given[0]:
                total = self.operate("add", False, total, item)
            return total
        operands = [_as_pythons(each) for each in given]
        result = _checked(
            function, operands, is_float=is_math or any(isinstance(o, _FLOATS) for o in operands)
        )
        if function in (min, max) and {np.float32, float} <= set(map(type, given)):
            self._of_either_precision.append(result)
        if is_math and type(result) is float:
            self.is_inexact = True
            return np.float32(result) if isinstance(given[0], np.float32) else result
        top = 2**64 if any(type(each) is int and each >= 2**63 for each in operands) else 2**63
        if type(result) is int and not -(2**63) <= result < top and function not in (min, max):
            raise Excused("an integer past 64 bits")
        return result


def _is_large(number):
    return isinstance(number, int) and abs(number) > 2**53


def _as_pythons(value):
    """NumPy's integers and bools, and enums, compute as Python's integers do."""
    if isinstance(value, tuple | list):
        return type(value)(map(_as_pythons, value))
    is_converted = isinstance(value, np.integer | np.bool_ | enum.IntEnum) and not isinstance(
        value, np.uint64
    )
    return int(value) if is_converted else value


def _widened(operands):
    """An integer array that meets a Python int computes in 64 bits."""
    kinds = {np.asarray(each).dtype.kind for each in operands}
    if not kinds <= set("biu") or not any(type(each) is int for each in operands):
        return operands
    wide = np.uint64 if any(getattr(each, "dtype", None) == np.uint64 for each in operands) else np.int64
    return [each.astype(wide) if isinstance(each, np.ndarray) else each for each in operands]


def _checked(function, operands, is_float):
    if function is operator.lshift and not is_float and operands[0] and operands[1] > 200:
        raise Excused("an integer past 64 bits")
    try:
        result = function(*operands)
    except (ZeroDivisionError, OverflowError, ValueError):
        if is_float:
            raise Excused("floats follow IEEE") from None
        raise
    if isinstance(result, complex):
        raise Excused("floats follow IEEE")
    return result


class _Watching(ast.NodeTransformer):
    is_masked = False

    def _through(self, method, *arguments, **keywords):
        named = [ast.keyword(name, ast.Constant(value)) for name, value in keywords.items()]
        return ast.Call(
            ast.Attribute(ast.Name("watch", ast.Load()), method, ast.Load()), list(arguments), named
        )

    def _operate(self, operation, *operands, **keywords):
        name, is_masked = _OPERATORS[type(operation)], self.is_masked
        masks = name == "and_" and isinstance(operands[1], ast.Constant)
        visited = []
        for operand in operands:
            self.is_masked = (
                name in _KEEP_LOW_BITS and (is_masked or masks) and isinstance(operand, ast.BinOp)
            )
            visited.append(self.visit(operand))
        self.is_masked = False
        is_masked &= name in _KEEP_LOW_BITS
        return self._through("operate", ast.Constant(name), ast.Constant(is_masked), *visited, **keywords)

    def visit_BinOp(self, node):
        return self._operate(node.op, node.left, node.right)

    def visit_UnaryOp(self, node):
        return (
            self.generic_visit(node) if isinstance(node.op, ast.Not) else self._operate(node.op, node.operand)
        )

    def visit_Compare(self, node):
        if not all(type(operation) in _OPERATORS for operation in node.ops):
            return self.generic_visit(node)
        sides = [ast.unparse(side) for side in (node.left, *node.comparators)]
        tests = [self._operate(op, *map(_parsed, sides[n : n + 2])) for n, op in enumerate(node.ops)]
        return tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), tests)

    def visit_AugAssign(self, node):
        old = _parsed(ast.unparse(node.target))
        return ast.Assign([node.target], self._operate(node.op, old, node.value, in_place=True))

    def visit_Call(self, node):
        self.generic_visit(node)
        call = self._through("call", node.func, *node.args)
        call.keywords = node.keywords
        return call


def _parsed(text):
    return ast.parse(text, mode="eval").body


def watched(source):
    """The source as a tree whose operations go through a global `watch`."""
    return ast.fix_missing_locations(_Watching().visit(ast.parse(source)))
