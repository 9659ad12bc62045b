"""CPython's C API, for compiled code that holds the GIL. An object is passed as its address."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import types

from ecsjobs.native.extension import I32, I64
from ecsjobs.native.system import call_symbol, word_function


def _function(name: str, result: Any = I64, kind: Any = types.int64) -> Any:
    return word_function(name, lambda builder, *words: call_symbol(builder, name, result, *words), kind)


# These three return a new reference, or 0 with an error set.
get_attribute, add, type_of = map(_function, ("PyObject_GetAttr", "PyNumber_Add", "PyObject_Type"))
# These three return 0, or -1 with an error set.
set_attribute, delete_item, append = (
    _function(name, I32, types.int32) for name in ("PyObject_SetAttr", "PySequence_DelItem", "PyList_Append")
)
list_size, set_size, dict_size = map(_function, ("PyList_Size", "PySet_Size", "PyDict_Size"))
float_value = _function("PyFloat_AsDouble", ir.DoubleType(), types.float64)
release, clear_error = (_function(name, ir.VoidType(), types.none) for name in ("Py_DecRef", "PyErr_Clear"))
