"""Which dispatchers compile typed."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from numba_addrspace._numba import seams
from numba_addrspace.lowering.core.unit import Unit
from numba_addrspace.types import AddressSpaceError, AddressSpaceWarning

T = TypeVar("T")

# The mode is one of a dispatcher's target options, because those are all that `specialize`,
# `forall`, launch-configuration variants and pickling hand on to the dispatchers that they make.
OPTION = "addrspace_mode"


class Mode(NamedTuple):
    """How a dispatcher compiles. One from plain `cuda.jit` has no mode, and follows `install`.

    An option that is None was not given: a device function takes its caller's.
    """

    typed: bool
    strict: bool = False
    wraparound: bool | None = None
    int32: bool | None = None
    tolerant: bool = False
    as_numpy: bool = False  # for an algorithm's operator, and all that it calls
    specialize: bool = True
    is_tuned: bool = False
    float32: bool | None = None
    cluster: int = 1  # the blocks in each, along x

    def unit(self, **fields: Any) -> Unit:
        """Return a unit that compiles in this mode."""
        arithmetic = self.wraparound is not False, bool(self.int32), bool(self.float32)
        others = self.tolerant, self.as_numpy, self.is_tuned
        return Unit(self.typed, self.strict, *arithmetic, *others, cluster=self.cluster, **fields)

    def called_from(self, caller: Unit) -> "Mode":
        """Return the mode of a device function that the typed `caller` calls."""
        return self._replace(
            typed=True,
            wraparound=False
            if self.wraparound is None and not caller.wraparound
            else self.wraparound,
            int32=True if self.int32 is None and caller.int32 else self.int32,
            float32=True if self.float32 is None and caller.float32 else self.float32,
            as_numpy=self.as_numpy or caller.as_numpy,
        )


STOCK, TYPED = Mode(typed=False), Mode(typed=True)
TUNED = Mode(typed=True, strict=True, wraparound=False, int32=True, is_tuned=True)
OPERATOR = Mode(typed=True, wraparound=True, int32=False, as_numpy=True, float32=False)


_installed = STOCK  # the mode of a dispatcher that has none


def install(*, specialize: bool = True) -> None:
    """Type every `@cuda.jit` kernel that is compiled from now until `uninstall`."""
    global _installed
    if not isinstance(specialize, bool):
        raise TypeError(f"install() takes True or False for specialize, not {specialize!r}")
    seams.configure.activate()
    seams.for_all.activate()
    _installed = Mode(typed=True, tolerant=True, specialize=specialize)


def uninstall() -> None:
    """Compile `@cuda.jit` kernels as stock again. Those already compiled stay as they are."""
    global _installed
    _installed = STOCK


def mode_of(dispatcher: Any) -> Mode:
    """Return how `dispatcher` would compile now."""
    return dispatcher.targetoptions.get(OPTION, _installed)


def compile_in_mode(dispatcher: Any, attempt: Callable[[Mode], T]) -> T:
    """Return `attempt(mode)` for the mode of `dispatcher`. Only `install` falls back to stock."""
    mode = mode_of(dispatcher)
    if OPTION in dispatcher.targetoptions or not mode.typed:
        return attempt(mode)

    try:
        return attempt(mode)
    except Exception as error:  # whatever it is, a program that ran without us must still run
        is_certain = isinstance(error, AddressSpaceError) and not error.may_be_skipped
        if is_certain or isinstance(error, AddressSpaceWarning):  # which a filter has made an error
            raise
        cause = f"{type(error).__name__}: {error}"

    result = attempt(STOCK)
    code = dispatcher.py_func.__code__
    warnings.warn_explicit(
        f"{code.co_qualname} is compiled as stock, because its typed compile failed with {cause}",
        AddressSpaceWarning,
        code.co_filename,
        code.co_firstlineno,
    )
    return result
