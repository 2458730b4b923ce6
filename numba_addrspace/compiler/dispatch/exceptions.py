"""A kernel's exceptions, on the host.

A debug build leaves a number and its thread in global variables. Any other posts a line of text.
"""

import builtins
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from numba_addrspace.types import AddressSpaceWarning, KernelError

# The class, its arguments, and the function, file and line.
Raised = tuple[type[BaseException], tuple[Any, ...] | None, tuple[str, str, int] | None]


class Raise(NamedTuple):
    """A `raise` or an `assert`, as data that needs none of its program."""

    code: int
    exception: str
    arguments: tuple[str, ...]
    place: tuple[str, str, Annotated[int, range(1 << 31)]] | None


class Posted(NamedTuple):
    """The file, line and message of an exception. Under `install()`, it is only warned of."""

    text: str
    is_warning: bool


def announce(posted: Sequence[Posted]) -> None:
    """Raise one error for all that earlier launches have posted, if there is any."""
    errors = [text for text, is_warning in posted if not is_warning]
    try:
        for text in (text for text, is_warning in posted if is_warning):
            warnings.warn(f"a kernel raised an exception: {text}", AddressSpaceWarning, 2)
    finally:  # a filter may have made an error of the warning
        if errors:
            raise KernelError("\n  ".join(["an earlier launch raised an exception:", *errors]))


def raises_of(kernel: Any) -> tuple[Raise, ...] | None:
    """Return those of a compiled kernel, if it is a debug build."""
    if not kernel.debug:
        return None
    return tuple(
        Raise(code, exception.__name__, tuple(map(str, arguments or ())), place)
        for code, (exception, arguments, place) in kernel.call_helper.exceptions.items()
        if exception
    )


def look_up(raises: tuple[Raise, ...] | None, code: int) -> Raised:
    """Return what a number stands for. A class of the program's own becomes `RuntimeError`."""
    for number, name, arguments, place in raises or ():
        if number == code:
            exception = getattr(builtins, name, None)
            if isinstance(exception, type) and issubclass(exception, BaseException):
                return exception, arguments, place
            return RuntimeError, (": ".join([name, *arguments]),), place
    return SystemError, (f"the kernel raised the unknown exception {code}",), None


def raise_any(read: Callable[[str], int], explain: Callable[[int], Raised]) -> None:
    """Raise what a launch by numba-cuda would, in the same words. `read` gets a variable."""
    if code := read("errcode"):
        exception, arguments, place = explain(code)
        tid, ctaid = ([read(register + x) for x in "zyx"] for register in ("tid", "ctaid"))
        where = "In function {!r}, file {}, line {}, ".format(*place) if place else ""
        text = ": ".join(map(str, [f"{where}{tid=} {ctaid=}", *(arguments or ())[:1]]))
        raise exception(text, *(arguments or ())[1:])


def variable_name(symbol: str, name: str) -> str:
    """Return the symbol of one of those variables of the kernel `symbol`."""
    return f"{symbol}__{name}__"
