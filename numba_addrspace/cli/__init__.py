"""The command line."""

import argparse
from collections.abc import Sequence

from numba_addrspace._version import __version__
from numba_addrspace.cli import demo, printers, run


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, and return the exit status."""
    parser = argparse.ArgumentParser(
        prog="numba-addrspace", description="Address spaces in numba-cuda's array types."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, command in {"demo": demo, "run": run, "printers": printers}.items():
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.configure(subparser)
        subparser.set_defaults(main=command.main)

    arguments = parser.parse_args(argv)
    return arguments.main(arguments)
