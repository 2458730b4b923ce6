"""What the package raises and warns of."""

from numba_addrspace._numba import CoreTypingError, TypingError


# numba-cuda's TypingError is unrelated to Numba's, and programs catch either.
class AddressSpaceError(TypingError, CoreTypingError):
    """A kernel uses memory in a way that its address space does not allow."""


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


class AddressSpaceWarning(UserWarning):
    """Under `install()`, a kernel could not be typed and was compiled as stock."""
