"""What the package raises and warns of."""

import functools
import linecache
from dataclasses import dataclass, field, replace
from types import TracebackType
from typing import Any, NamedTuple, Self

from numba import cuda, types

from numba_addrspace._numba import CoreTypingError, TypingError


# numba-cuda's TypingError is unrelated to Numba's, and programs catch either.
class AddressSpaceError(TypingError, CoreTypingError):
    """A kernel uses memory in a way that its address space does not allow."""

    def __init__(self, msg: str, may_be_skipped: bool = False) -> None:
        super().__init__(msg)
        self.may_be_skipped = may_be_skipped
        self.patch_message(msg)  # Numba would add escape codes for bold, even for a log


class CompileError(TypingError, CoreTypingError):
    """A typed kernel does something that cannot be compiled. `details` has all that Numba said."""

    def __init__(self, msg: str, details: str = "") -> None:
        Exception.__init__(self, msg)  # the other bases each want arguments of their own
        self.msg, self.loc, self.details = msg, None, details

    def __reduce__(self) -> tuple[Any, ...]:
        return CompileError, (self.msg, self.details)

    @staticmethod
    def in_place_of(error: Exception, msg: str, details: str) -> "CompileError":
        """Return one that is of the class of `error` too, unless that tells only of a crash."""
        kind: type = type(error)
        is_crash = kind.__module__ == "builtins" and kind is not TypeError
        is_request = hasattr(error, "requested_args")  # which a dispatcher would act on
        is_enough = is_crash or is_request or issubclass(CompileError, kind)
        return (CompileError if is_enough else _also(kind))(msg, details)


@functools.cache
def _also(kind: type) -> type[CompileError]:
    return type(CompileError.__name__, (CompileError, kind), {"__module__": __name__})


class ShortTraceback:
    """An error about a kernel leaves the block without the compiler's frames."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        is_explained = isinstance(error, AddressSpaceError | CompileError)
        if is_explained and traceback and not cuda.config.FULL_TRACEBACKS:
            traceback.tb_next = None


class Location(NamedTuple):
    """A line of Python."""

    file: str
    line: int

    @property
    def source(self) -> str:
        """The text of the line, or nothing if its file cannot be read."""
        return linecache.getline(self.file, self.line).rstrip()


@dataclass(frozen=True)
class Misuse:
    """The parts of an error about a kernel, kept apart so that callers can add what they know."""

    problem: str  # `ARRAY` in it stands for the array's name
    fix: str
    memory: types.Type | None = None
    name: str = "the array"
    places: tuple[Location, ...] = ()  # the line itself, then each call that led there
    may_be_skipped: bool = False  # by a test at run time, on the way there
    cause: Exception | None = field(default=None, compare=False)  # a callee's failure to compile

    ARRAY = "\0"

    @property
    def headline(self) -> str:
        """The first line of the message."""
        return self.problem.replace(self.ARRAY, self.name)

    def named(self, name: str) -> Self:
        """Return the same misuse, of the array that the source calls `name`."""
        return replace(self, name=f"`{name}`")

    def at(self, *places: Location) -> Self:
        """Return the same misuse, with `places` after those that it has."""
        return replace(self, places=(*self.places, *places))

    def error(self) -> AddressSpaceError:
        """Return the error to raise."""
        return AddressSpaceError(str(self), self.may_be_skipped)

    def __str__(self) -> str:
        lines = [self.headline]
        for depth, place in enumerate(self.places):
            lines.append(
                f'  {"Called from" if depth else "File"} "{place.file}", line {place.line}'
            )
            lines += [f"    {source.lstrip()}"] if (source := place.source) else []
        return "\n".join([*lines, f"Fix: {self.fix}."])


class EmulationError(RuntimeError):
    """An emulated kernel did something wrong, or something that the emulator cannot do.

    `kind` says which check failed. The rest say where, and are None if no thread was running.
    """

    def __init__(
        self,
        message: str,
        kind: str = "unsupported",
        file: str | None = None,
        line: int | None = None,
        block: tuple[int, ...] | None = None,
        thread: tuple[int, ...] | None = None,
    ) -> None:
        super().__init__(message)
        self.kind, self.file, self.line, self.block, self.thread = kind, file, line, block, thread


class KernelError(RuntimeError):
    """An earlier launch raised an exception, or was given values that it refuses."""


class AddressSpaceWarning(UserWarning):
    """A kernel runs, but not as it was written, as when ptxas has serialised its products.

    Under `install()`, it may have fallen back to stock, skipped a misuse, or raised.
    """


class FormatError(ValueError):
    """A blob or a launch log cannot be read, or has no code for this GPU."""
