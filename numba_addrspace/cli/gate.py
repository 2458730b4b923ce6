"""`--fail-on`, which turns advice into an exit status."""

import argparse
from collections.abc import Collection, Sequence

from numba_addrspace.cli.failures import CommandError, remark
from numba_addrspace.inspection.advice import KINDS, Advice
from numba_addrspace.inspection.layout import printable


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the flag to a command."""
    text = f"exit with 1 on advice of these kinds: {', '.join(KINDS)}, or all"
    parser.add_argument("--fail-on", metavar="KIND,KIND", action="append", default=[], help=text)


def chosen_kinds(arguments: argparse.Namespace) -> set[str]:
    """Return those that the flag names."""
    names = [name.strip() for each in arguments.fail_on or () for name in each.split(",")]
    for name in names:
        if name not in (*KINDS, "all"):
            raise CommandError(f"--fail-on takes {', '.join(KINDS)} or all, not {name!r}")
    return set(KINDS if "all" in names else names)


def judge(subject: str, advice: Sequence[Advice], kinds: Collection[str]) -> int:
    """Say on standard error which advice is of these kinds, and return the exit status."""
    failing = [each for each in advice if each.kind in kinds]
    for each in failing:
        remark(printable(f"{subject} fails on {each.kind} at {each.place}"))
    return int(bool(failing))
