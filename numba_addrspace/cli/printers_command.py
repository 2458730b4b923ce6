"""Print the path of the pretty-printers, for `cuda-gdb -x`."""

import argparse

from numba_addrspace.debugger import PRINTERS


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def main(arguments: argparse.Namespace) -> int:
    print(PRINTERS)
    return 0
