"""The command line."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from numba_addrspace._numba import SIMULATOR
from numba_addrspace._version import __version__
from numba_addrspace.cli.failures import fail

_COMMANDS = ("demo", "run", "report", "repro", "printers")
# The simulator replaces the compiler, without which these cannot even be imported.
_UNAVAILABLE = ("demo", "report", "repro") if SIMULATOR else ()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, and return the exit status."""
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] in _UNAVAILABLE:
        return fail(f"{argv[0]} works on compiled code, so unset NUMBA_ENABLE_CUDASIM")

    parser = argparse.ArgumentParser(
        prog="numba-addrspace", description="Run, inspect and reproduce numba-cuda kernels."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in (name for name in _COMMANDS if name not in _UNAVAILABLE):
        command = importlib.import_module(f"{__name__}.{name}_command")
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.configure(subparser)
        subparser.set_defaults(main=command.main)

    arguments = parser.parse_args(argv)
    return arguments.main(arguments)
