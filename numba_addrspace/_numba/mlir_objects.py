"""The objects of numba-cuda-mlir, and their equivalents in numba-cuda.

That package has a copy of Numba's front end, so none of its classes is Numba's. It is optional, and
is never imported from here: whoever holds one of its objects has imported it already.
"""

import contextlib
import inspect
import pkgutil
import re
import sys
from typing import Any

from numba import cuda, from_dtype, types

from numba_addrspace import _numba

PACKAGE = "numba_cuda_mlir"
_CUDA = re.compile(rf"{PACKAGE}\.(numba_)?cuda\b")  # the public API, and its copy of numba-cuda
# These have nothing of numba-cuda's. A look at one would import it, which can take a GPU.
_LAZY_MODULES = {"experimental", "intrin", "tensor_map"}

_SHARED_OPTIONS = {"cache", "debug", "device", "fastmath", "forceinline", "launch_bounds"}
_SHARED_OPTIONS |= {"lineinfo", "max_registers", "shared_memory_carveout"}
_HAS_LTO_OPTION = "_lto_explicit"
# Its decorator has already turned these into other options, or into signatures.
_SPENT_OPTIONS = {"annotations_as_signatures", "fast_math", "opt", _HAS_LTO_OPTION}


class MlirOnlyError(TypeError):
    """Something that only numba-cuda-mlir can compile."""

    def __init__(self, what: str, fix: str = "do without it") -> None:
        self.problem = f"only numba-cuda-mlir can compile {what}"
        self.fix = f"{fix}, or leave this kernel to numba_cuda_mlir.cuda.jit"
        super().__init__(f"{self.problem}: {self.fix}")


def is_imported() -> bool:
    """Tell whether the user has imported the package."""
    return PACKAGE in sys.modules


def version() -> str:
    """Return the version that the user has imported."""
    return sys.modules[PACKAGE].__version__


def is_mlirs(value: Any) -> bool:
    """Tell whether this is one of its modules, functions or classes, or an instance of those."""
    if inspect.ismodule(value):
        homes = [value.__name__]
    elif inspect.isfunction(value) or inspect.isclass(value):
        homes = [value.__module__]
    else:
        homes = [base.__module__ for base in type(value).__mro__]
    return any(str(home).partition(".")[0] == PACKAGE for home in homes)


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(f"{PACKAGE}.{module}"), name, ()))


def is_dispatcher(value: Any) -> bool:
    """Tell whether this came from its `cuda.jit`."""
    return _is_a(value, "descriptor", "MLIRDispatcher")


def is_type(value: Any) -> bool:
    """Tell whether this is one of its types, such as `float32`."""
    return _is_a(value, "numba_cuda.types", "Type")


def is_signature(value: Any) -> bool:
    """Tell whether this is one of its signatures, such as `void(float32[:])`."""
    return _is_a(value, "numba_cuda.typing", "Signature")


def is_jitable(function: Any) -> bool:
    """Tell whether a plain function has its `@register_jitable`."""
    return hasattr(function, f"__{PACKAGE}_jitable__")


def is_overloaded(function: Any) -> bool:
    """Tell whether a user has given it an implementation of a plain function."""
    extending = sys.modules.get(f"{PACKAGE}.extending")
    return bool(extending and any(f is function for f, _ in extending.typing_registry.globals))


def numba_type(given: Any) -> Any:
    """Return Numba's for one of its types, and anything else as it is.

    The name that a type was reached by will not do: its `i8` has 8 bits, and Numba's has 8 bytes.
    """
    if not is_type(given):
        return given
    if marks := getattr(given, f"__{PACKAGE}_attributes__", None):
        raise MlirOnlyError(f"the type {given} with {', '.join(marks)}")
    match type(given).__name__:
        case "Boolean" | "Integer" | "Float" | "Complex" | "NoneType" if hasattr(types, given.name):
            return getattr(types, given.name)
        case "BFloat16Type" | "Bfloat16":
            return _numba.bfloat16
        case "IntegerLiteral" | "BooleanLiteral":
            return numba_type(given.literal_type)
        case "NPDatetime" | "NPTimedelta" as kind:
            return getattr(types, kind)(given.unit)
        case "Array":
            element, readonly = numba_type(given.dtype), not given.mutable
            return types.Array(element, given.ndim, given.layout, readonly, aligned=given.aligned)
        case "CPointer":
            return types.CPointer(numba_type(given.dtype))
        case "Tuple" | "UniTuple":
            return types.BaseTuple.from_types([numba_type(item) for item in given])
        case "Record":
            return from_dtype(given.dtype)
    raise MlirOnlyError(f"the type {given}")


def namesake(value: Any) -> Any:
    """Return numba-cuda's for one of its modules, intrinsics or vector constructors, or None."""
    if inspect.ismodule(value):  # the others stay, since their members are looked up one by one
        return cuda if _CUDA.fullmatch(value.__name__) else value
    if _is_a(value, "type_defs.vector_types", "VectorType"):
        return getattr(cuda, value.name, None)
    home, name = str(getattr(value, "__module__", "")), getattr(value, "__qualname__", None)
    if name and _CUDA.match(home):
        with contextlib.suppress(AttributeError, ValueError):
            return pkgutil.resolve_name(f"{_CUDA.sub('numba.cuda', home)}.{name}")
    return None


def member_of(module: Any, name: str) -> Any:
    """Return an attribute of any module, or None."""
    if module.__name__ == f"{PACKAGE}.cuda" and name in _LAZY_MODULES:
        raise MlirOnlyError(f"`{module.__name__}.{name}`")
    return getattr(module, name, None)


def path_of_stub(value: Any) -> list[str]:
    """Return the attributes that lead from `cuda` to a stub, such as `shared.array`, or none."""
    is_stub = getattr(value, "__module__", None) == cuda.threadIdx.__module__
    return value.__qualname__.split(".") if is_stub else []


def options_of(dispatcher: Any) -> dict[str, Any]:
    """Return the options of one of its dispatchers, as `numba.cuda.jit` takes them."""
    given, function = dispatcher.targetoptions, dispatcher.py_func
    defaults = sys.modules[f"{PACKAGE}.decorators"].verify_target_options({})
    options = {name: given[name] for name in _SHARED_OPTIONS if given.get(name) is not None}
    for name, default in defaults.items():
        match name, (value := given.get(name, default)):
            case "opt_level", 0 | 3:
                options["opt"] = bool(value)
            case "lto", _ if given.get(_HAS_LTO_OPTION):
                options["lto"] = value
            case "inline", _:  # which decides how many shared arrays there are
                options["inline"] = value if _can_inline(function) else "never"
            case "link", [*files] if all(isinstance(file, str) for file in files):
                options["link"] = files
            case "chip", str() if (
                value.rstrip("a") == _chip_of_gpu()
            ):  # which its own compiles fill in
                pass
            case _ if name in _SHARED_OPTIONS | _SPENT_OPTIONS or not (value or default):
                pass
            case _ if value != default:
                raise MlirOnlyError(f"`{function.__name__}` with the option {name}={value!r}")
    return options


def _can_inline(function: Any) -> bool:
    """numba-cuda's inliner never ends on recursion, has no `*args`, and pastes in defaults raw."""
    code = function.__code__
    is_recursive = code.co_name in code.co_names + code.co_freevars
    has_their_default = any(map(is_mlirs, function.__defaults__ or ()))
    return not (is_recursive or code.co_flags & inspect.CO_VARARGS or has_their_default)


def _chip_of_gpu() -> str | None:
    with contextlib.suppress(sys.modules[f"{PACKAGE}.numba_cuda"].CudaSupportError):
        return sys.modules[f"{PACKAGE}.tools"].get_gpu_compute_capability().rstrip("a")
    return None
