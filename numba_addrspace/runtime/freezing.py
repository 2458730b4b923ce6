"""Values as they are now, down to all that a Python function captures.

A kernel is looked up by the key of its frozen operators and compiled from their thawed copies. So
what is compiled always matches the key, whatever has since happened to a global or a cell.
"""

from __future__ import annotations

import dis
import functools
import hashlib
import operator
import os
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba import types

from numba_addrspace._numba import compiler_lock, cuda_target
from numba_addrspace.compiler import jit
from numba_addrspace.compiler.mode import OPTION, STOCK
from numba_addrspace.runtime.kinds import is_managed, is_masked

# Their versions, and Python's, are part of every key on disk, so a name says all there is to say.
_LIBRARIES = {"numba", "numba_addrspace", "numpy"}
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SCALARS = (bool, int, str, bytes, type(None), type(...), range, slice)
_LOOKUPS = ("LOAD_GLOBAL", "LOAD_NAME")
_CODE_FIELDS = operator.attrgetter(
    *("co_code", "co_names", "co_varnames", "co_freevars", "co_exceptiontable"),
    *("co_argcount", "co_kwonlyargcount", "co_flags"),
)


class Frozen(NamedTuple):
    """Equal keys give equal code. Unless `is_portable`, they do so only in this process."""

    key: str
    is_portable: bool
    places: tuple[tuple[str, int, bytes], ...]  # the files and lines of its functions
    thaw: Callable[[], Any]  # gives the value, with each Python function as a device function


def freeze(value: Any) -> Frozen:
    """Return `value` as it is now."""
    freezer = _Freezer()
    key, thaw = freezer.freeze(value, ())
    return Frozen(key, freezer.is_portable, tuple(freezer.places), thaw)


_Part = tuple[str, Callable[[], Any]]
_spelled = functools.lru_cache(repr)  # NumPy spells a dtype in Python, slowly


class _Freezer:
    def __init__(self) -> None:
        self.is_portable = True
        self.places: list[tuple[str, int, bytes]] = []
        self._seen: dict[Any, _Part] = {}
        self._depth = 0  # of functions that capture the value at hand

    def freeze(self, value: Any, attributes: tuple[str, ...]) -> _Part:
        """`attributes` are the names that the code which holds `value` may look up on it."""
        if isinstance(value, float | complex) or _is_plain_array(value):
            return _numbers(value)
        if isinstance(value, np.dtype):
            return _spelled(value), lambda: value
        if type(value) in _SCALARS or isinstance(value, types.Type):
            return f"{type(value).__name__} {value!r}", lambda: value
        if isinstance(value, tuple):
            return self._tuple(value, attributes)
        # Asking Numba is slow the first time, so an operator itself is taken at its word.
        if isinstance(value, FunctionType) and not (self._depth and is_known_to_numba(value)):
            return self._function(value)
        if (name := _library_name(value)) is not None:
            return name, lambda: value
        if isinstance(value, ModuleType):
            return self._module(value, attributes)
        if _is_open_dispatcher(value):
            return self._function(value)
        # Such as a device array, whose address is compiled in. `thaw` keeps the id from reuse.
        self.is_portable = False
        return f"object {id(value)}", lambda: value

    def _tuple(self, value: tuple[Any, ...], attributes: tuple[str, ...]) -> _Part:
        parts = [self.freeze(item, attributes) for item in value]
        build, fields = getattr(type(value), "_make", tuple), getattr(value, "_fields", "")
        keys = ", ".join(key for key, _ in parts)
        return f"{fields}({keys})", lambda: build(thaw() for _, thaw in parts)

    def _named(self, values: dict[str, Any], attributes: tuple[str, ...]) -> _Part:
        key, thaw = self._tuple(tuple(values.items()), attributes)
        return key, lambda: dict(thaw())

    def _module(self, module: ModuleType, attributes: tuple[str, ...]) -> _Part:
        if (module, attributes) in self._seen:
            return self._seen[module, attributes]
        copy = ModuleType(module.__name__)
        self._seen[module, attributes] = f"earlier {len(self._seen)}", lambda: copy
        members = {name: getattr(module, name) for name in attributes if hasattr(module, name)}
        key, thaw_members = self._named(members, attributes)

        def thaw() -> ModuleType:
            vars(copy).update(thaw_members())
            return copy

        return f"module {key}", thaw

    def _function(self, given: Any) -> _Part:
        if given in self._seen:
            return self._seen[given]
        function, options = getattr(given, "py_func", given), _options(given)
        code, cells = function.__code__, function.__closure__ or ()
        digest, looked_up, attributes = _read(code)
        self.places.append((code.co_filename, code.co_firstlineno, code.co_linetable))
        if function.__kwdefaults__:
            raise TypeError(f"`{code.co_name}` has a keyword-only default, which Numba cannot pass")

        @functools.cache
        def shell() -> Any:
            """The copy exists before what it captures, which may be itself."""
            blank = tuple(CellType() for _ in cells)
            copy = FunctionType(code, {"__name__": function.__module__}, None, None, blank)
            copy.__defaults__ = thaw_defaults()
            return jit(copy, device=True, **options)

        @functools.cache
        def thaw() -> Any:
            copy = shell().py_func
            copy.__globals__.update(thaw_globals())
            for cell, contents in zip(copy.__closure__ or (), thaw_cells(), strict=True):
                cell.cell_contents = contents
            return shell()

        self._seen[given] = f"earlier {len(self._seen)}", shell
        self._depth += 1
        found = {
            name: function.__globals__[name] for name in looked_up if name in function.__globals__
        }
        globals_key, thaw_globals = self._named(found, attributes)
        cells_key, thaw_cells = self._tuple(tuple(_captured(code, cells)), attributes)
        defaults_key, thaw_defaults = self._tuple(function.__defaults__ or (), attributes)
        self._depth -= 1
        return f"function {digest} {options} {globals_key} {cells_key} {defaults_key}", thaw


def _captured(code: CodeType, cells: tuple[CellType, ...]) -> Iterator[Any]:
    for name, cell in zip(code.co_freevars, cells, strict=True):
        try:
            yield cell.cell_contents
        except ValueError:
            raise NameError(f"`{code.co_name}` captures `{name}`, which has no value yet") from None


def _is_plain_array(value: Any) -> bool:
    """Tell whether this is NumPy's, and its bytes are all that there is to its elements."""
    if not isinstance(value, np.generic | np.ndarray) or is_managed(value):
        return False
    return not (value.dtype.hasobject or is_masked(type(value)))


def _numbers(value: Any) -> _Part:
    """Bits tell 0.0 from -0.0, and make a NaN equal to itself."""
    held = np.array(value, order="K")
    contents = hashlib.sha256(held.tobytes()).hexdigest()
    thawed = held if isinstance(value, np.ndarray) else value
    return (
        f"{type(value).__name__} {_spelled(held.dtype)} {held.shape} {held.strides} {contents}",
        lambda: thawed,
    )


def _library_name(value: Any) -> str | None:
    if isinstance(value, np.ufunc):
        name = value.__name__
        return f"numpy.{name}" if getattr(np, name, None) is value else None
    home: ModuleType | None
    if isinstance(value, ModuleType):
        home, name = value, value.__name__
    else:
        module, own = getattr(value, "__module__", None), getattr(value, "__name__", None)
        home = sys.modules.get(module) if isinstance(module, str) else None
        if not isinstance(own, str) or getattr(home, own, None) is not value:
            return None
        name = f"{module}.{own}"
    package, file = name.partition(".")[0], getattr(home, "__file__", None) or _STANDARD_LIBRARY
    # A user's module may have the name of a standard one.
    is_standard = package in sys.stdlib_module_names and file.startswith(_STANDARD_LIBRARY)
    return name if is_standard or package in _LIBRARIES else None


def is_known_to_numba(function: Any) -> bool:
    """Tell whether a kernel can call this as it is, as after `@overload` or `@cuda.jit`."""
    with compiler_lock:
        cuda_target.typing_context.refresh()
        try:
            return bool(cuda_target.typing_context.resolve_value_type(function))
        except ValueError:
            return False


def _is_open_dispatcher(value: Any) -> bool:
    """Tell whether all there is to a jitted function is its Python."""
    is_jitted = isinstance(getattr(value, "py_func", None), FunctionType)
    return (
        is_jitted and getattr(value, "_can_compile", False) and not value.targetoptions.get("link")
    )


def _options(function: Any) -> dict[str, Any]:
    """A user's function keeps Python's meaning, whatever options our kernel has."""
    own = getattr(function, "targetoptions", {})
    mode = own.get(OPTION, STOCK)
    options = {name: own[name] for name in ("fastmath", "forceinline") if own.get(name)}
    return options | {"wraparound": mode.wraparound is not False, "int32": bool(mode.int32)}


@functools.lru_cache(maxsize=1024)
def _read(code: CodeType) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """Return a digest of some code, the globals that it looks up, and all the names in it."""
    codes = list(_nested(code))
    steps = [step for c in codes for step in dis.get_instructions(c)]
    if any(step.opname == "RAISE_VARARGS" for step in steps):
        problem = f"`{code.co_name}` has a `raise` or an `assert`, which an operator must not"
        raise TypeError(f"{problem}: it could only stop the kernel, and the context would be lost")
    looked_up = {step.argval for step in steps if step.opname in _LOOKUPS}
    text = [
        (_CODE_FIELDS(c), ["code" if isinstance(x, CodeType) else x for x in c.co_consts])
        for c in codes
    ]
    names = sorted({name for c in codes for name in c.co_names})
    return hashlib.sha256(repr(text).encode()).hexdigest(), tuple(sorted(looked_up)), tuple(names)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
