"""CPython's C API, for compiled code that holds the GIL. An object is passed as its address."""

from numba.core import types

from ecsjobs.native.system import c_function

# These four return a new reference, or 0 with an error set.
get_attribute = c_function("PyObject_GetAttr", types.int64)
add = c_function("PyNumber_Add", types.int64)
from_unsigned = c_function("PyLong_FromUnsignedLongLong", types.int64)
type_of = c_function("PyObject_Type", types.int64)
# These three return 0, or -1 with an error set.
set_attribute = c_function("PyObject_SetAttr", types.int32)
delete_item = c_function("PySequence_DelItem", types.int32)
append = c_function("PyList_Append", types.int32)
list_size, set_size, dict_size = (c_function(f"Py{of}_Size", types.int64) for of in ("List", "Set", "Dict"))
float_value = c_function("PyFloat_AsDouble", types.float64)
release, clear_error = c_function("Py_DecRef", types.none), c_function("PyErr_Clear", types.none)
