"""`run --emulate` with `--advice` or `--fail-on`."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from numba_addrspace.cli import gate
from numba_addrspace.cli.failures import CommandError, remark
from numba_addrspace.cli.program_advice import gathered
from numba_addrspace.cli.startup import sitecustomize
from numba_addrspace.emulator import new_emulator
from numba_addrspace.inspection.advice import FROM_RUNS, KINDS
from numba_addrspace.inspection.sass import disassembler
from numba_addrspace.inspection.terminal import AdviceList


def run(python: Sequence[str], options: dict[str, Any], arguments: argparse.Namespace) -> int:
    """Emulate a program in a child, given Python's arguments. A failure of its own comes first."""
    failing = gate.chosen_kinds(arguments)
    kinds = {*KINDS} if arguments.advice else failing
    try:
        new_emulator(**options["emulate"])
        if not kinds <= {*FROM_RUNS}:
            disassembler()
    except (ValueError, FileNotFoundError) as error:
        raise CommandError(str(error)) from None

    with tempfile.NamedTemporaryFile() as file:
        options = options | {"advice": {"file": file.name, "kinds": sorted(kinds)}}
        environment = os.environ | sitecustomize.environment(options)
        status = subprocess.run([sys.executable, *python], env=environment, check=False).returncode
        advice = [each for each in gathered(file.name) if each.kind in kinds]
    remark(str(AdviceList(advice)))
    verdict = gate.judge("the program", advice, failing)
    return (128 - status if status < 0 else status) or verdict
