"""Run a script with every @cuda.jit kernel in it typed."""

import argparse
import runpy
import sys
from pathlib import Path

import numba_addrspace as nas
from numba_addrspace.cli.failures import fail


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-specialize", action="store_true", help="compile no variants of @cuda.jit kernels"
    )
    # One list, because argparse would take a `--` that follows the script for its own.
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="script ...", help="a file and its arguments"
    )


def main(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        return fail("run needs a script")
    script = Path(command[0])
    try:
        script.open("rb").close()
    except OSError as error:
        return fail(f"cannot run {command[0]!r}: {error.strerror}")

    # What `python script.py` would set up.
    sys.argv = command
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    nas.install(specialize=not arguments.no_specialize)
    runpy.run_path(command[0], run_name="__main__")
    return 0
