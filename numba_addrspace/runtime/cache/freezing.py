"""Values as they are now, down to all that a Python function captures.

A kernel is looked up by the key of its frozen operators and compiled from their thawed copies. So
what is compiled always matches the key, whatever has since happened to a global or a cell.
"""

from __future__ import annotations

import dis
import functools
import hashlib
import inspect
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, types

from numba_addrspace._numba import CUDADispatcher, mlir_objects, seams
from numba_addrspace._numba.dispatcher import can_compile
from numba_addrspace._numba.templates import compiling_apart
from numba_addrspace.compiler import mlir
from numba_addrspace.compiler.mode import OPERATOR, OPTION, STOCK
from numba_addrspace.lowering.core import unit
from numba_addrspace.runtime.arrays.numpy import is_managed, is_masked
from numba_addrspace.runtime.cache.helpers import (
    definitions_named,
    definitions_of,
    is_jitable,
    templates_of,
)

# Their versions, and Python's, are part of every key on disk, so a name says all there is to say.
LIBRARIES = {"numba", "numba_addrspace", "numpy"}
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SCALARS = (bool, int, str, bytes, type(None), type(...), range, slice)
_LOOKUPS = ("LOAD_GLOBAL", "LOAD_NAME")
_MODE_FIELDS = "typed strict wraparound int32 tolerant as_numpy specialize is_tuned float32"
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


class OperatorTemplate:
    """An operator that is frozen already, without the values that `lift` took out of it."""

    def __init__(self, name: str, frozen: Frozen) -> None:
        self.__name__, self.frozen = name, frozen
        self.key, self.thaw = frozen.key, frozen.thaw

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OperatorTemplate) and self.frozen[:3] == other.frozen[:3]

    def __hash__(self) -> int:
        return hash(self.key)


def freeze(value: Any) -> Frozen:
    """Return `value` as it is now."""
    freezer = Freezer()
    key, thaw = freezer.freeze(value, Referrer())
    return Frozen(key, freezer.is_portable, tuple(freezer.places), thaw)


def private_copy(helper: Any) -> Any:
    """Return a device function that is `helper` as it is now, with all that it calls."""
    return Freezer().freeze(helper, Referrer((), may_raise=True))[1]()


class Referrer(NamedTuple):
    """The code that holds a value."""

    attributes: tuple[str, ...] | None = None  # that it may look up; None if there is no code
    may_raise: bool = False  # as whatever Numba could compile without us may
    is_interpreted: bool = False  # as a helper's definition is. What that holds is never thawed
    is_lifted: bool = False  # if it can hand on the values that are passed at the launch


Part = tuple[str, Callable[[], Any]]
_spelled = functools.lru_cache(repr)  # NumPy spells a dtype in Python, slowly


def joined(parts: Sequence[Part], kind: type = tuple) -> Part:
    """Return the part for a tuple, or a named tuple, of these."""
    build, fields = getattr(kind, "_make", tuple), getattr(kind, "_fields", "")
    keys = ", ".join(key for key, _ in parts)
    return f"{fields}({keys})", lambda: build(thaw() for _, thaw in parts)


class Freezer:
    """One walk over a value and all that it refers to."""

    def __init__(self) -> None:
        self.is_portable = True
        self.places: list[tuple[str, int, bytes]] = []
        self._seen: dict[Any, Part] = {}

    def freeze(self, value: Any, holder: Referrer) -> Part:
        """Return the key of a value, and what thaws it."""
        if isinstance(value, OperatorTemplate):
            self.is_portable &= value.frozen.is_portable
            self.places += value.frozen.places
            return value.key, value.thaw
        if isinstance(value, float | complex) or _is_plain_array(value):
            return _numbers(value)
        if isinstance(value, np.dtype):
            return _spelled(value), lambda: value
        if type(value) in _SCALARS or isinstance(value, types.Type):
            return f"{type(value).__name__} {value!r}", lambda: value
        if isinstance(value, tuple):
            return self._tuple(value, holder)
        if isinstance(value, ModuleType) and mlir_objects.is_mlirs(value):
            # Its members are translated as the operator compiles.
            return f"{value.__name__} {mlir_objects.version()}", lambda: value
        is_compiled = callable(value) and not holder.is_interpreted
        if is_compiled and (ours := mlir.translated(value)) is not value:
            key, thaw = self.freeze(ours, holder)
            return key, thaw if isinstance(ours, CUDADispatcher) else lambda: value
        if callable(value) and (part := self._callable(value, holder)):
            return part
        if (name := library_name(value)) is not None:
            return name, lambda: value
        if isinstance(value, ModuleType):
            return self._module(value, holder)
        if holder.is_interpreted:
            return self._contents(value, holder), lambda: value
        # Such as a device array, whose address is compiled in. `thaw` keeps the id from reuse.
        self.is_portable = False
        return f"object {id(value)}", lambda: value

    def _callable(self, value: Any, holder: Referrer) -> Part | None:
        """Return None unless Python that we can read says what a call does."""
        is_function, is_library = isinstance(value, FunctionType), library_name(value) is not None
        if is_function and holder.attributes is None:
            return self._function(value, holder)  # asking Numba is slow the first time
        if isinstance(getattr(value, "py_func", None), FunctionType):
            if is_library or not _is_all_python(value):
                return None
            may_raise = holder.may_raise or not can_compile(value)
            return self._function(value, Referrer((), may_raise, is_lifted=holder.is_lifted))
        if isinstance(value, type) or (is_library and (holder.is_interpreted or not is_function)):
            return None
        if not (templates := templates_of(value)):
            return self._function(value, holder) if is_function else None
        if all(map(is_jitable, templates)):
            return self._function(value, holder._replace(may_raise=True))
        if not (definitions := definitions_of(templates)):
            return None
        return f"helper {id(value)} {self._definitions(definitions)}", lambda: value

    def _tuple(self, value: tuple[Any, ...], holder: Referrer) -> Part:
        return joined([self.freeze(item, holder) for item in value], type(value))

    def _named(self, values: dict[str, Any], holder: Referrer) -> Part:
        key, thaw = self._tuple(tuple(values.items()), holder)
        return key, lambda: dict(thaw())

    def _module(self, module: ModuleType, holder: Referrer) -> Part:
        if (module, holder) in self._seen:
            return self._seen[module, holder]
        copy = ModuleType(module.__name__)
        self._seen[module, holder] = f"earlier {len(self._seen)}", lambda: copy
        names = filter(functools.partial(hasattr, module), holder.attributes or ())
        key, thaw_members = self._named({name: getattr(module, name) for name in names}, holder)

        def thaw() -> ModuleType:
            vars(copy).update(thaw_members())
            return copy

        return f"module {key}", thaw

    def _definitions(self, definitions: Sequence[FunctionType]) -> str:
        """They read their globals as a kernel compiles, which for these is at once."""
        if definitions:
            self.is_portable = False
        holder = Referrer((), may_raise=True, is_interpreted=True)
        return " ".join(self._function(definition, holder)[0] for definition in definitions)

    def _contents(self, value: Any, holder: Referrer) -> str:
        """Return what interpreted code may read of a container, a class or an instance."""
        if (known := (id(value), holder)) in self._seen:
            return self._seen[known][0]
        self._seen[known] = f"earlier {len(self._seen)}", lambda: value
        items = value.items() if isinstance(value, dict) else value
        held = tuple(items) if isinstance(value, dict | list | set) else ()
        members = tuple(
            inspect.getattr_static(value, name, None) for name in holder.attributes or ()
        )
        return f"object {id(value)} {self._tuple(held + members, holder)[0]}"

    def _variable(self, function: FunctionType, name: str, value: Any, holder: Referrer) -> Part:
        """Freeze a global, a cell's contents or a default."""
        return self.freeze(value, holder)

    def _preparation(self, holder: Referrer) -> Callable[[FunctionType], None]:
        """Return what is done to a function's copy before Numba sees it."""
        return lambda copy: None

    def _function(self, given: Any, holder: Referrer) -> Part:
        if (known := (given, holder.is_interpreted, holder.is_lifted)) in self._seen:
            return self._seen[known]
        function, options = getattr(given, "py_func", given), _options(given)
        signatures = [] if can_compile(given) else given.nopython_signatures
        code, cells = function.__code__, function.__closure__ or ()
        digest, looked_up, attributes, raises = _read(code)
        self.places.append((code.co_filename, code.co_firstlineno, code.co_linetable))
        if raises and not holder.may_raise:
            problem = f"`{code.co_name}` has a `raise` or an `assert`, which an operator must not"
            raise TypeError(f"{problem}: it could only trap, and the CUDA context would be lost")
        if function.__kwdefaults__ and not holder.is_interpreted:
            raise TypeError(f"`{code.co_name}` has a keyword-only default, which Numba cannot pass")
        # A thaw outlives the call, so it must not hold the function, its cells or its globals.
        module, prepare = function.__module__, self._preparation(holder)

        @functools.cache
        def shell() -> Any:
            """The copy exists before what it captures, which may be itself."""
            blank = tuple(CellType() for _ in code.co_freevars)
            copy = FunctionType(code, {"__name__": module}, None, None, blank)
            copy.__defaults__ = thaw_defaults()
            prepare(copy)
            return cuda.jit(copy, device=True, **options)

        @functools.cache
        def thaw() -> Any:
            copy = shell().py_func
            copy.__globals__.update(zip(names, thaw_globals(), strict=True))
            for cell, contents in zip(copy.__closure__ or (), thaw_cells(), strict=True):
                cell.cell_contents = contents
            for signature in signatures:
                shell().compile_device(signature.args, signature.return_type)
            if signatures:
                shell().disable_compile()
            return shell()

        self._seen[known] = f"earlier {len(self._seen)}", shell
        inner = holder._replace(attributes=attributes)

        def variables(names: Sequence[str], values: Iterable[Any]) -> Part:
            pairs = zip(names, values, strict=True)
            return joined([self._variable(function, *pair, inner) for pair in pairs])

        names = [name for name in looked_up if name in function.__globals__]
        defaults = function.__defaults__ or ()
        optional = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        globals_key, thaw_globals = variables(names, map(function.__globals__.get, names))
        cells_key, thaw_cells = variables(code.co_freevars, _captured(code, cells))
        defaults_key, thaw_defaults = variables(optional, defaults)
        by_name = self._definitions(definitions_named(attributes))
        held = f"{names} {globals_key} {cells_key} {defaults_key} {by_name}"
        return f"function {digest} {_key_of(options)} {signatures} {held}", thaw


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


def _numbers(value: Any) -> Part:
    """Bits tell 0.0 from -0.0, and make a NaN equal to itself."""
    held = np.array(value, order="K")
    contents = hashlib.sha256(held.tobytes()).hexdigest()
    thawed = held if isinstance(value, np.ndarray) else value
    return (
        f"{type(value).__name__} {_spelled(held.dtype)} {held.shape} {held.strides} {contents}",
        lambda: thawed,
    )


def library_name(value: Any) -> str | None:
    """Return the name of a module or a member of one, if it is Python's or in `LIBRARIES`."""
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
    return name if is_standard or package in LIBRARIES else None


def is_readable(op: Any) -> bool:
    """Tell whether an operator is frozen as Python, and so thaws to a device function."""
    if (ours := mlir.translated(op)) is not op and not isinstance(ours, CUDADispatcher):
        return False
    is_jitted = isinstance(getattr(ours, "py_func", None), FunctionType)
    if is_jitted and library_name(ours) is None:
        return _is_all_python(ours)
    return isinstance(ours, FunctionType)


def _is_all_python(dispatcher: Any) -> bool:
    """Tell whether all there is to a jitted function is its Python, and perhaps its signatures."""
    options = getattr(dispatcher, "targetoptions", None)
    if options is None or options.get("link"):
        return False
    is_kernel = isinstance(dispatcher, CUDADispatcher) and not options.get("device")
    return can_compile(dispatcher) or not is_kernel


def _options(function: Any) -> dict[str, Any]:
    """A user's function keeps Python's meaning, whatever options our kernel has."""
    own = getattr(function, "targetoptions", {})
    given = own.get(OPTION, STOCK)
    mode = OPERATOR._replace(wraparound=given.wraparound is not False, int32=bool(given.int32))
    return {name: own[name] for name in ("fastmath", "forceinline") if own.get(name)} | {
        OPTION: mode
    }


def _key_of(options: dict[str, Any]) -> str:
    """A blob knows a mapped function by its key, so a field that `Mode` gains must not show."""
    fields = ", ".join(f"{name}={getattr(options[OPTION], name)}" for name in _MODE_FIELDS.split())
    return repr(options).replace(repr(options[OPTION]), f"Mode({fields})")


@functools.lru_cache(maxsize=1024)
def _read(code: CodeType) -> tuple[str, tuple[str, ...], tuple[str, ...], bool]:
    """Return a digest of some code, the globals it looks up, all its names, and if it raises."""
    codes = list(_nested(code))
    steps = [step for c in codes for step in dis.get_instructions(c)]
    looked_up = sorted({step.argval for step in steps if step.opname in _LOOKUPS})
    text = [
        (_CODE_FIELDS(c), ["code" if isinstance(x, CodeType) else x for x in c.co_consts])
        for c in codes
    ]
    names = sorted({name for c in codes for name in c.co_names})
    raises = any(step.opname == "RAISE_VARARGS" for step in steps)
    return hashlib.sha256(repr(text).encode()).hexdigest(), tuple(looked_up), tuple(names), raises


def names_in(code: CodeType) -> tuple[str, ...]:
    """Return the globals and attributes that some code names, with those of its inner functions."""
    return _read(code)[2]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _choose_afresh(stock: Callable[..., Any], template: Any, args: Any, kws: Any) -> Any:
    """Choose and compile an operator's `@overload` and `@intrinsic` helpers anew for each plan.

    Numba would keep the first code that it made for each, and with that the globals of that moment.
    """
    kind, caller = type(template), unit.current()
    if not (caller.as_numpy and (definitions_of([kind]) or is_jitable(kind))):
        return stock(template, args, kws)

    with compiling_apart(template, caller.implementations.setdefault(kind, {}), private_copy):
        return stock(template, args, kws)


for seam in (*seams.choose_overload, *seams.type_intrinsic):
    seam(_choose_afresh)
