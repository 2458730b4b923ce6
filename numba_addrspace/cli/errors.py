"""How a command gives up."""

import re
import sys


class CommandError(Exception):
    """A command cannot run, for a reason that fits on one line."""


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
    print(f"numba-addrspace: {message}", file=sys.stderr)
    return 2
