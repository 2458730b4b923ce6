"""A kernel's memory accesses by source line, what it takes of a GPU, and advice."""

import contextlib
import dataclasses
import functools
import json
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from numba_addrspace._numba import CUDADispatcher, mlir_objects, normalize_signature
from numba_addrspace._numba.dispatcher import compiled_kernels
from numba_addrspace.compiler import mlir, target
from numba_addrspace.compiler.constants.constexpr import with_constants
from numba_addrspace.compiler.dispatch.launches import KernelLaunch
from numba_addrspace.compiler.dispatch.typed_kernel import TypedKernel
from numba_addrspace.compiler.kernels import architecture_of, with_modules
from numba_addrspace.inspection import page
from numba_addrspace.inspection.advice.division import divisions
from numba_addrspace.inspection.advice.findings import Advice, worst_first
from numba_addrspace.inspection.advice.float64 import float64_arithmetic
from numba_addrspace.inspection.advice.generic_accesses import generic_accesses
from numba_addrspace.inspection.advice.local_arrays import local_arrays
from numba_addrspace.inspection.advice.machine_code import MachineCode
from numba_addrspace.inspection.advice.pressure import low_occupancy, spills
from numba_addrspace.inspection.advice.ptxas_warnings import ptxas_warnings
from numba_addrspace.inspection.annotated import annotated
from numba_addrspace.inspection.attribution import PTX, SASS, Access
from numba_addrspace.inspection.layout import Column, Layout
from numba_addrspace.lowering.core.specialisations import location_of
from numba_addrspace.types import AddressSpace, erase
from numba_addrspace.types.hardware import MOST_THREADS
from numba_addrspace.types.occupancy import Occupancy

_RULES = (
    ptxas_warnings,
    spills,
    local_arrays,
    float64_arithmetic,
    divisions,
    generic_accesses,
    low_occupancy,
)


@dataclasses.dataclass(frozen=True)
class Copy:
    """How a line copies an array: by which `method`, and how many bytes at a time."""

    file: str
    line: int
    method: str
    width: int


class Report:
    """What `report` and `Compiled.report` return. It shows as a table, or in a notebook a page.

    `accesses` lists the loads, stores and atomics of the final SASS, and `ptx` those of the PTX.
    """

    def __init__(
        self,
        kernel: Any,
        source: Any,
        targeting: Callable[[], contextlib.AbstractContextManager[None]],
        launch: KernelLaunch | None,
    ) -> None:
        self._targeting = targeting
        with targeting():
            self._code = code = MachineCode(kernel, source, launch)
        entry, used = code.program.entry, code.resources
        self.kernel: str = entry.func_ir.func_id.func_qualname
        self.signature = f"({', '.join(map(str, kernel.signature.args))})"
        self.typed = entry.specialisation.typed
        self.cc: tuple[int, int] = code.cc
        self.accesses = code.accesses
        self.registers, self.shared_bytes = used.registers, used.shared_bytes
        self.local_bytes = used.local_bytes
        self.spill_store_bytes = used.spill_store_bytes
        self.spill_load_bytes = used.spill_load_bytes

    @functools.cached_property
    def advice(self) -> tuple[Advice, ...]:
        """What makes this code slow and can be mended, worst first."""
        with self._targeting():
            return worst_first(finding for rule in _RULES for finding in rule(self._code))

    @property
    def generic(self) -> tuple[Access, ...]:
        """Those of `accesses` that are generic."""
        return tuple(access for access in self.accesses if access.space is AddressSpace.GENERIC)

    @property
    def copies(self) -> tuple[Copy, ...]:
        """The plan of each call to copy an array, and of each assignment of one to a slice."""
        notes = (note for f in self._code.program.functions for note in f.specialisation.copies)
        found = (Copy(*place, *plan) for at, plan in notes if (place := location_of(at)))
        return tuple(dict.fromkeys(found))

    @functools.cached_property
    def ptx(self) -> tuple[Access, ...]:
        """The accesses of the PTX, before ptxas has removed, merged or added any."""
        with self._targeting():
            return self._code.attribution.accesses(PTX)

    def listing(self, *, ptx: bool = False) -> str:
        """Return the SASS, or the PTX, with the instructions under their lines of Python."""
        with self._targeting():
            return annotated(self._code.attribution, PTX if ptx else SASS)

    def occupancy(self, threads: int | Sequence[int], shared_bytes: int = 0) -> Occupancy:
        """Return how much of a launch a multiprocessor holds at once, and what limits that.

        `threads` and `shared_bytes` are the block and the dynamic shared memory of the launch.
        """
        dynamic = _count("shared_bytes", shared_bytes, least=0)
        sizes = threads if isinstance(threads, tuple | list) else [threads]
        block = math.prod(_count("threads", size, least=1) for size in sizes)
        if not 1 <= len(sizes) <= 3 or block > MOST_THREADS:
            raise ValueError(
                f"a block has 1 to 3 dimensions and at most {MOST_THREADS} threads, not {threads}"
            )
        return self._code.occupancy(block, dynamic)

    def to_json(self) -> str:
        """Return all that the report holds, with each space by its name."""
        return json.dumps(as_data(self), indent=2)

    def to_html(self) -> str:
        """Return a page that needs no other file, and runs no script."""
        return page.document(as_page([self]))

    def _repr_html_(self) -> str:
        return page.fragment(as_page([self]))

    def __rich__(self) -> Any:
        # Here, so that a program that only launches kernels does not pay to import rich.
        from numba_addrspace.inspection.terminal import ReportTable

        return ReportTable(layout([self]))

    def __str__(self) -> str:
        return str(self.__rich__())

    def __repr__(self) -> str:
        counts = f"{len(self.accesses)} accesses, {len(self.generic)} generic"
        return f"<Report of {self.kernel}{self.signature}: {counts}>"


def _count(name: str, value: Any, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def as_data(report: Report) -> dict[str, Any]:
    """Return what `to_json` writes."""
    names = ("kernel", "signature", "cc", "typed")
    lists = {
        name: [dataclasses.asdict(a) | {"space": a.space.name} for a in getattr(report, name)]
        for name in ("accesses", "generic", "ptx")
    }
    for name in "copies", "advice":
        lists[name] = list(map(dataclasses.asdict, getattr(report, name)))
    used, threads = report._code.resources._asdict(), report._code.threads
    used["occupancy"] = threads and {"threads": threads} | report.occupancy(threads)._asdict()
    return {name: getattr(report, name) for name in names} | used | lists


def layout(reports: Sequence[Report], *, of_ptx: bool = False) -> Layout:
    """Put reports on one kernel side by side."""
    columns = [
        Column(
            "typed" if report.typed else "stock",
            report.ptx if of_ptx else report.accesses,
            report._code.resources,
            (threads, report.occupancy(threads)) if (threads := report._code.threads) else None,
            report.advice,
        )
        for report in reports
    ]
    first = reports[0]
    functions = [f.func_ir for report in reports for f in report._code.program.functions]
    target = "sm_{}{}".format(*first.cc)
    return Layout(
        first.kernel, first.signature, target, "PTX" if of_ptx else "SASS", columns, functions
    )


def as_page(reports: Sequence[Report]) -> Element:
    """Do the same in HTML, which has both the SASS and the PTX."""
    return page.of_kernel(layout(reports), layout(reports, of_ptx=True))


def report(kernel: Any, sig: Any = None) -> Report:
    """Report on the very code that the last launch of `kernel` ran, which stays as it is.

    `sig` chooses one of several signatures.
    """
    if mlir_objects.is_dispatcher(kernel):
        name = kernel.py_func.__name__
        raise TypeError(
            f"numba-cuda-mlir compiles {name}: launch nas.jit({name}) and report on that, "
            f"or use compile({name}, sig).report()"
        )
    if not isinstance(kernel, CUDADispatcher):
        raise TypeError(f"report() takes a jit kernel, not {kernel!r}; see also compile().report()")
    name, built = kernel.py_func.__name__, compiled_kernels(kernel)
    if kernel.targetoptions.get("device"):
        raise TypeError(f"{name} is a device function: report on a kernel that calls it")
    if not built:
        raise ValueError(
            f"{name} is not compiled yet: launch it, or use compile({name}, sig).report()"
        )

    listed = " and ".join(f"({', '.join(map(str, argtypes))})" for argtypes in built)
    if sig is None and len(built) > 1:
        raise ValueError(f"{name} is compiled for {listed}: choose one with sig=")
    sig = with_constants(kernel.py_func, mlir.signature(sig))
    argtypes = next(iter(built)) if sig is None else tuple(map(erase, normalize_signature(sig)[0]))
    if argtypes not in built:
        raise ValueError(f"{name} is not compiled for {sig}, only for {listed}")
    chosen = built[argtypes]
    return report_on(chosen.last_run() if isinstance(chosen, TypedKernel) else chosen)


def report_on(kernel: Any, launch: KernelLaunch | None = None) -> Report:
    """Report on one compiled kernel, for the GPU that it was compiled for."""
    targeting = functools.partial(target.targeting, architecture_of(kernel))
    with targeting():
        return Report(kernel, with_modules(kernel), targeting, launch)
