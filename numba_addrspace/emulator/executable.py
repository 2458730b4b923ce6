"""A kernel as host code, with the variables that it declares."""

import ctypes
import re
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from numba_addrspace._numba.pipeline import CONSTANT_SYMBOL
from numba_addrspace.emulator import implementations, jit
from numba_addrspace.emulator.implementations.threads import GRID_SYNC
from numba_addrspace.emulator.instrumentation import Instrumentation
from numba_addrspace.emulator.listing import CLUSTER_BLOCKS, LEAST_BLOCKS, Listing
from numba_addrspace.emulator.machine import compile_services
from numba_addrspace.emulator.machine.native import SERVICES
from numba_addrspace.emulator.machine.state import MAX_LINES, pointer_to
from numba_addrspace.emulator.memory import STATIC_REGIONS, aligned_bytes
from numba_addrspace.optimiser.ir.host_llvm import run_passes
from numba_addrspace.types import AddressSpace, EmulationError
from numba_addrspace.types.hardware import CONSTANT_BYTES, VECTOR_BYTES

# The files of the kernels behind `.T`, a slice's assignment and `algorithms.copy`. As a copy by the
# driver does, they leave unwritten what came from unwritten memory, and raise nothing.
_MOVERS = (
    "/numba/cuda/kernels/transpose.py",
    "/numba/cuda/cudadrv/devicearray.py",
    "/algorithms/_elementwise/copy.py",
    "/algorithms/_elementwise/packed.py",
    "/algorithms/_elementwise/strided.py",
)


class Variable(NamedTuple):
    """A shared array at its `offset` in shared memory, or other `contents`."""

    name: str
    space: AddressSpace
    size: int  # 0 for dynamic shared memory
    offset: int
    line: int
    contents: np.ndarray


class Executable:
    """What a launch needs of a kernel. It is built once."""

    def __init__(self, listing: Listing) -> None:
        self.name, self.entry_name, self.lines = listing.name, listing.symbol, listing.lines
        self.parameters, self.max_threads = listing.parameters, listing.max_threads
        self.only_moves = listing.lines[0].file.endswith(_MOVERS)
        self.registers: int | None = None  # until a launch has needed to know
        self.is_cooperative = any(each.operation == GRID_SYNC for each in listing.stand_ins)
        self.cluster, self.least_blocks = map(listing.directive, (CLUSTER_BLOCKS, LEAST_BLOCKS))

        definitions, self.callbacks = implementations.define(listing.stand_ins)
        compile_services(definitions)
        module = jit.parse(*listing.modules, definitions)
        for function in module.functions:
            if not function.is_declaration:
                function.linkage = "external" if function.name == self.entry_name else "internal"
        for variable in module.global_variables:
            variable.linkage = "external" if variable.is_declaration else "internal"
        run_passes(module, "always_inliner", "sroa", "global_dead_code_eliminate")

        self.static_bytes = 0
        self.variables = self._lay_out(module, dict(listing.first_uses))
        self._check_limits()
        self._load(module)

    def _lay_out(self, module: llvm.ModuleRef, lines: dict[str, int]) -> dict[int, Variable]:
        variables, layout = {}, llvm.create_target_data(module.data_layout)
        # Dynamic shared memory is a declaration, and comes last.
        declared = sorted(module.global_variables, key=lambda variable: variable.is_declaration)
        for region, value in enumerate(declared, STATIC_REGIONS.start):
            text = re.sub(r'"[^"]*"', "", str(value))
            space = re.search(r"addrspace\((\d)\) (global|constant)", text)
            align = re.search(r", align (\d+)", text)
            size = 0 if value.is_declaration else layout.get_abi_size(value.global_value_type)
            variable = Variable(
                name=value.name,
                space=AddressSpace(int(space[1])) if space else AddressSpace.GLOBAL,
                size=size,
                offset=0,
                line=lines.get(value.name, 0),
                contents=aligned_bytes(0),
            )
            if variable.space is AddressSpace.SHARED:
                alignment = max(int(align[1]) if align else 1, 1 if size else VECTOR_BYTES)
                variable = variable._replace(
                    offset=self.static_bytes + -self.static_bytes % alignment
                )
                self.static_bytes = variable.offset + size
            variables[region] = variable
            value.name, value.linkage = f"nas.region.{region}", "external"
        return variables

    def _check_limits(self) -> None:
        tables = [v.size for v in self.variables.values() if v.name.startswith(CONSTANT_SYMBOL)]
        needs = {
            "bytes of constant memory": (sum(tables), CONSTANT_BYTES),
            "arrays and strings": (len(self.variables), len(STATIC_REGIONS)),
            "lines": (len(self.lines), MAX_LINES),
        }
        for what, (needed, limit) in needs.items():
            if needed > limit:
                message = f"{self.name} has {needed} {what}, and the limit is {limit}"
                raise EmulationError(message, "launch")

    def _load(self, module: llvm.ModuleRef) -> None:
        entry = module.get_function(self.entry_name)
        entry.name = "nas.kernel"
        types = [str(argument.type) for argument in entry.arguments]
        self.arguments = np.zeros(len(types), np.int64)  # each in the low bytes of its own word

        pointers = {f"nas.region.{n}": pointer_to(n, v.offset) for n, v in self.variables.items()}
        instrumented = Instrumentation(str(module), pointers)
        self.granule = 0 if instrumented.has_narrow_accesses else 2  # log2 of bytes
        host_module = jit.parse(instrumented.text + self._thread_body(types))
        run_passes(host_module, "lower_atomic")

        initialised = {
            region: f"nas.region.{region}"
            for region, variable in self.variables.items()
            if variable.size and variable.space is not AddressSpace.SHARED
        }
        imports = {f"nas.{name}": service.address for name, service in SERVICES.items()}
        try:
            self._code = jit.load(host_module, ["nas.thread", *initialised.values()], imports)
        except RuntimeError as error:
            raise EmulationError(f"the emulator cannot link {self.name}: {error}") from error
        self.thread_body = self._code["nas.thread"]

        for region, name in initialised.items():
            contents = aligned_bytes(self.variables[region].size)
            ctypes.memmove(contents.ctypes.data, self._code[name], contents.size)
            self.variables[region] = self.variables[region]._replace(contents=contents)

    def _thread_body(self, types: list[str]) -> str:
        words = self.arguments.ctypes.data
        loads = [
            f"%a{i} = load {t}, ptr inttoptr (i64 {words + 8 * i} to ptr)"
            for i, t in enumerate(types)
        ]
        arguments = ", ".join(f"{t} %a{i}" for i, t in enumerate(types))
        return f"""
            define void @nas.thread(ptr %machine) {{
              {" ".join(loads)}
              call void @nas.kernel({arguments})
              call void @nas.finish(ptr %machine)
              unreachable
            }}"""
