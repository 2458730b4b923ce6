"""Which dispatchers compile typed."""

import enum
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from numba_addrspace.lowering.unit import Unit
from numba_addrspace.types import AddressSpaceError, AddressSpaceWarning

T = TypeVar("T")

# The mode is one of a dispatcher's target options, because those are all that `specialize`,
# `forall`, launch-configuration variants and pickling hand on to the dispatchers that they make.
OPTION = "addrspace_mode"

_installed = False


class Mode(enum.Enum):
    """How a dispatcher compiles. One from plain `cuda.jit` has no mode, and follows `install`."""

    STOCK = "stock"
    TYPED = "typed"
    STRICT = "strict"

    def unit(self, **fields: Any) -> Unit:
        """Return a unit that compiles in this mode."""
        return Unit(typed=self is not Mode.STOCK, strict=self is Mode.STRICT, **fields)


def install() -> None:
    """Type every `@cuda.jit` kernel that is compiled from now until `uninstall`."""
    global _installed
    _installed = True


def uninstall() -> None:
    """Compile `@cuda.jit` kernels as stock again. Those already compiled stay as they are."""
    global _installed
    _installed = False


def mode_of(dispatcher: Any) -> Mode:
    """Return how `dispatcher` would compile now."""
    return dispatcher.targetoptions.get(OPTION, Mode.TYPED if _installed else Mode.STOCK)


def compile_in_mode(dispatcher: Any, attempt: Callable[[Mode], T]) -> T:
    """Return `attempt(mode)` for the mode of `dispatcher`. Only `install` falls back to stock."""
    if OPTION in dispatcher.targetoptions or not _installed:
        return attempt(mode_of(dispatcher))

    try:
        return attempt(Mode.TYPED)
    except AddressSpaceError:
        raise
    except Exception as error:  # whatever it is, a program that ran without us must still run
        cause = f"{type(error).__name__}: {error}"

    result = attempt(Mode.STOCK)
    code = dispatcher.py_func.__code__
    warnings.warn_explicit(
        f"{code.co_qualname} is compiled as stock, because its typed compile failed with {cause}",
        AddressSpaceWarning,
        code.co_filename,
        code.co_firstlineno,
    )
    return result
