"""The text of a constant. Two that are spelled alike compile alike, in any process.

Blobs store it, so a spelling that has been released must not change.
"""

import enum
import hashlib
import inspect
import sys
import uuid
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from numba_addrspace._numba.dispatcher import can_compile
from numba_addrspace._numba.templates import type_of
from numba_addrspace.types.dtype_spellings import element_type

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_INTEGERS = {np.dtype(code).type for code in np.typecodes["Integer"]}  # the signed ones
_LIBRARIES = {"builtins", "cmath", "math", "operator", "_operator"}
_LIBRARIES |= {"numba", "numba_addrspace", "numpy", "ml_dtypes"}
_UNREADABLE = object()  # is `seen` if a function holds an object that no text can stand for
_INHERITED = "wraparound", "int32", "float32"  # for which False is not the same as unset
_OPTIONS = "fastmath", "debug", *_INHERITED, "strict"

# The digest and the text that each function last had.
_functions: WeakKeyDictionary[Any, tuple[str, str]] = WeakKeyDictionary()


def canonical(value: Any) -> Any:
    """Return `value` with its signed integers as Python's, and its dtypes as Numba's."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(canonical, value))
    if isinstance(value, np.bool_ | np.str_) or type(value) in _INTEGERS:
        return value.item()
    return element_type(value) or value


def spelling(value: Any) -> str:
    """Return `16`, `'max'`, `(3, 3)`, `float32` or `relu#1f0c5e9a…`, or raise `TypeError`."""
    value = canonical(value)
    if type(value) in _PLAIN:
        return repr(value)
    if isinstance(value, tuple):
        labels = [f"{name}=" for name in getattr(value, "_fields", ())] or [""] * len(value)
        text = ", ".join(label + spelling(item) for label, item in zip(labels, value, strict=True))
        return f"({text},)" if len(value) == 1 else f"({text})"
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}({spelling(value.value)})"
    if isinstance(value, np.generic) and element_type(value.dtype):
        return f"{value.dtype}({value.item()!r})"
    if element_type(value):
        return str(value)
    if callable(value) and (name := _library_name(value) or _function(value)):
        return name
    raise TypeError(
        f"a constexpr is a number, a string, a dtype, a function or a tuple of those, not "
        f"a value of type {type(value).__name__}"
    )


def _library_name(value: Any) -> str | None:
    """Return the name under which a library that kernels know has `value`."""
    if isinstance(value, ModuleType):
        return value.__name__ if value.__name__.partition(".")[0] in _LIBRARIES else None
    module = "numpy" if isinstance(value, np.ufunc) else getattr(value, "__module__", None)
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
    found: Any = sys.modules.get(str(module))
    for part in name.split("."):
        found = getattr(found, part, None)
    is_known = found is value and str(module).partition(".")[0] in _LIBRARIES
    return f"{str(module).lstrip('_')}.{name}" if is_known else None


def _function(given: Any) -> str | None:
    """Return its name, and a digest of all that it does. Failing that, it equals only itself."""
    if not (inspect.isfunction(getattr(given, "py_func", given)) or type_of(given)):
        return None
    # A device function's globals are frozen, as ever in Numba. A plain one's are read each time.
    if given not in _functions or inspect.isfunction(given):
        digest = likeness(given, seen := list[Any]())
        if _functions.get(given, (None,))[0] != digest:
            unique = uuid.uuid4().hex if _UNREADABLE in seen else digest
            _functions[given] = digest, f"{getattr(given, '__name__', 'function')}#{unique}"
    return _functions[given][1]


def likeness(function: Any, seen: list[Any] | None = None) -> str:
    """Return a digest of all that can be read of a function: its code, options and globals."""
    text = _contents(function, (), [] if seen is None else seen)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def _contents(value: Any, names: tuple[str, ...], seen: list[Any]) -> str:
    """Describe what a function holds. Its code may look up `names`."""
    if isinstance(value, tuple):
        items = [_contents(item, names, seen) for item in value]
        return f"{getattr(value, '_fields', '')}({', '.join(items)})"
    is_on_host = isinstance(value, np.ndarray | np.generic) and not hasattr(
        value, "__cuda_array_interface__"
    )
    if is_on_host and not value.dtype.hasobject:
        digest = hashlib.sha256(value.tobytes()).hexdigest()
        return f"{type(value).__name__} {value.dtype} {value.shape} {value.strides} {digest}"
    if isinstance(value, CodeType):
        code = value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames
        return f"{code} {value.co_argcount} {_contents(value.co_consts, names, seen)}"
    if isinstance(value, frozenset):  # as in `x in {1, 2}`
        return str(sorted(_contents(item, names, seen) for item in value))
    if type(value) in (*_PLAIN, slice, type(...)):
        return repr(value)
    if isinstance(value, enum.Enum) or element_type(value):
        return spelling(value)
    if name := _library_name(value):
        return name
    if (key := (id(value), isinstance(value, ModuleType) and names)) in seen:
        return f"earlier {seen.index(key)}"
    seen.append(key)
    if isinstance(value, ModuleType | enum.EnumType):
        members = tuple((name, getattr(value, name)) for name in names if hasattr(value, name))
        return _contents(members, names, seen)
    return _definition(value, seen)


def _definition(given: Any, seen: list[Any]) -> str:
    function, options = getattr(given, "py_func", given), getattr(given, "targetoptions", {})
    is_overloaded = given is function and isinstance(given, FunctionType) and type_of(given)
    if not isinstance(function, FunctionType) or is_overloaded or options.get("link"):
        seen.append(_UNREADABLE)
        return type(given).__name__
    holders = [options, *(each._asdict() for each in options.values() if hasattr(each, "_asdict"))]
    chosen = [(name, each[name]) for each in holders for name in _OPTIONS if name in each]
    chosen = [(name, on) for name, on in chosen if on is not None and (on or name in _INHERITED)]
    signatures = [] if can_compile(given) else given.nopython_signatures
    names = tuple(sorted(_names_in(function.__code__)))
    found = tuple(
        (name, function.__globals__[name]) for name in names if name in function.__globals__
    )
    cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
    held = function.__code__, found, cells, function.__defaults__
    return f"{chosen} {signatures} {_contents(held, names, seen)}"


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
