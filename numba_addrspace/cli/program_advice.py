"""The advice on all the kernels of an emulated program, from all its processes.

Each process appends to one file as it goes, since a pool may kill its workers before they exit.
"""

import dataclasses
import json
import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from numba_addrspace._numba import PACKAGE_FOLDER
from numba_addrspace.compiler.dispatch.launches import KernelLaunch
from numba_addrspace.emulator.counts import Requests
from numba_addrspace.emulator.listing import Listing
from numba_addrspace.inspection.advice import FROM_RUNS, Advice
from numba_addrspace.inspection.report import report_on
from numba_addrspace.inspection.run_report import RunReport
from numba_addrspace.lowering.core.specialisations import is_numbas

_GENERATED = "__gufunc_", "__vectorized_"  # how numba-cuda names the kernels that it writes


class Adviser:
    """Watches launches. It passes over one that is like an earlier one of its kernel."""

    def __init__(self, file: str, kinds: Collection[str]) -> None:
        self._file, self._reads_sass = file, not {*kinds} <= {*FROM_RUNS}
        self._seen: WeakKeyDictionary[Any, set[Any]] = WeakKeyDictionary()

    def __call__(self, launch: KernelLaunch, counts: Sequence[Requests]) -> None:
        kernel = launch.kernel
        if not isinstance(kernel, Listing) and kernel.py_func.__name__.startswith(_GENERATED):
            return
        seen, lists = self._seen.setdefault(kernel, set()), []
        waste = frozenset((*each[1:5], round(each.transactions / each.fewest)) for each in counts)
        if waste not in seen:
            lists.append(RunReport(counts).advice)
        configuration = math.prod(launch.block), int(launch.shared_bytes).bit_length()
        if self._reads_sass and configuration not in seen and not isinstance(kernel, Listing):
            lists.append(report_on(kernel, launch).advice)
        seen |= {waste, configuration}
        if not any(lists):
            return
        lines = "".join(
            json.dumps([rank, *dataclasses.astuple(each)]) + "\n"
            for advice in lists
            for rank, each in enumerate(advice)
            if not (is_numbas(each.file) or each.file.startswith(PACKAGE_FOLDER))
        )
        with open(self._file, "ab", buffering=0) as file:  # one write, so that none are mixed
            file.write(lines.encode())


def gathered(file: str) -> list[Advice]:
    """Return each kernel's worst advice, then its next, and so on. Repeats of a fix are dropped."""
    records = sorted(map(json.loads, Path(file).read_text().splitlines()), key=lambda row: row[0])
    firsts: dict[tuple[Any, ...], Advice] = {}
    for _, *fields in records:
        firsts.setdefault((*fields[:3], fields[-1]), Advice(*fields))
    return list(firsts.values())
