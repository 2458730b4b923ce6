"""What the package raises and warns of."""

import linecache
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from numba import types

from numba_addrspace._numba import CoreTypingError, TypingError


# numba-cuda's TypingError is unrelated to Numba's, and programs catch either.
class AddressSpaceError(TypingError, CoreTypingError):
    """A kernel uses memory in a way that its address space does not allow."""

    def __init__(self, msg: str, may_be_skipped: bool = False) -> None:
        super().__init__(msg)
        self.may_be_skipped = may_be_skipped
        self.patch_message(msg)  # Numba would add escape codes for bold, even for a log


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
    """The parts of an `AddressSpaceError`, kept apart so that callers can add what they know."""

    problem: str  # `ARRAY` in it stands for the array's name
    fix: str
    memory: types.Type | None = None
    name: str = "the array"
    places: tuple[Location, ...] = ()  # the line itself, then each call that led there
    may_be_skipped: bool = False  # by a test at run time, on the way there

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
        lines = [self.headline]
        for depth, place in enumerate(self.places):
            lines.append(
                f'  {"Called from" if depth else "File"} "{place.file}", line {place.line}'
            )
            lines += [f"    {source.lstrip()}"] if (source := place.source) else []
        return AddressSpaceError("\n".join([*lines, f"Fix: {self.fix}."]), self.may_be_skipped)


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
    """Under `install()`, a kernel fell back to stock, has a misuse that it may skip, or raised."""


class FormatError(ValueError):
    """A blob or a launch log cannot be read, or has no code for this GPU."""
