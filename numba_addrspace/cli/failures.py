"""How a command gives up."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import TextIO


class CommandError(Exception):
    """A command cannot run, for a reason that fits on one line."""


@contextlib.contextmanager
def printing(what: str) -> Iterator[None]:
    """Flush what the block prints. If its reader has gone, as `head` does, go on without it."""
    if sys.stdout is None:
        raise CommandError(f"cannot write {what}: standard output is closed")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        _give_up_on(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise CommandError(f"cannot write {what}: {error.strerror}") from None


def remark(line: str) -> None:
    """Print to standard error. If that fails there is nobody left to tell, so go on."""
    try:
        if sys.stderr:
            print(line, file=sys.stderr, flush=True)
    except OSError:
        _give_up_on(sys.stderr)


def _give_up_on(file: TextIO) -> None:
    """Keep Python from trying again, as it would on exit."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), file.fileno())


def gist(error: BaseException) -> str:
    """Return an error as one line. Of Numba's pages, that is the complaint and its place."""
    text = re.sub(r"\x1b\[[\d;]*m|Failed in \w+ mode pipeline.*", "", str(error))
    complaint, *_ = re.split(
        r"There are \d+ candidate|\nFile \"|\nDuring:|\nKnown signatures", text
    )
    place = re.search(r'File "(.*)", line (\d+)', text[len(complaint) :])
    summary = f"{type(error).__name__}: {' '.join(complaint.replace('>>>', '').split())}".rstrip(
        " :."
    )
    return f"{summary}, at {place[1]}:{place[2]}" if place else summary


def fail(message: str) -> int:
    """Print `message`, and return the exit status of a command that could not run."""
    remark(f"numba-addrspace: {message}")
    return 2
