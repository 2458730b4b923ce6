"""Special registers and synchronisation."""

from llvmlite import ir

from numba_addrspace._numba import cgutils
from numba_addrspace.emulator.implementations.builder import WORD, HostBuilder, implements
from numba_addrspace.emulator.machine.scheduler import REGISTERS
from numba_addrspace.types.hardware import WARP_SIZE

GRID_SYNC = "cudaCGSynchronize"
_REGISTER = r"llvm\.nvvm\.read\.ptx\.sreg\."

# These take just what a service of the machine does.
_SERVICES = {
    "alloca": "allocate_array",
    r"frame\.leave": "leave",
    rf"{_REGISTER}laneid": "lane",
    r"mov\.u32 \$0, %dynamic_smem_size;": "dynamic_bytes",
    r"llvm\.nvvm\.barrier0\.popc": "barrier",
    r"llvm\.nvvm\.bar\.warp\.sync": "syncwarp",
    r"llvm\.nvvm\.shfl\.sync\.i32": "shuffle",
    r"llvm\.nvvm\.vote\.sync": "vote",
    r"llvm\.nvvm\.match\.any\.sync\.i(32|64)": "match_any",
    r"llvm\.nvvm\.match\.all\.sync\.i(32|64)": "match_all",
    r"activemask\.b32 \$0;": "activemask",
}
for pattern, service in _SERVICES.items():
    implements(pattern)(lambda host, *operands, name=service: host.service(name, *operands))

implements(rf"{_REGISTER}warpsize")(lambda host: WORD(WARP_SIZE))
implements(r"nanosleep\.u32 \$0;")(lambda host, nanoseconds: None)
implements("cudaCGGetIntrinsicHandle")(lambda host, scope: WORD(1))
implements("unreachable")(lambda host: host.fail("trap", "the kernel reaches unreachable code"))


@implements(rf"{_REGISTER}(?P<name>{'|'.join(REGISTERS)})\.(?P<axis>[xyz])")
def _register(host: HostBuilder, *, name: str, axis: str) -> ir.Value:
    return host.service("register", REGISTERS.index(name), "xyz".index(axis))


@implements(r"llvm\.nvvm\.membar\.(?P<scope>cta|gl|sys)")
def _fence(host: HostBuilder, *, scope: str) -> None:
    host.service("fence", int(scope != "cta"))


@implements(r"mov\.u32 \$0, %lanemask_lt;")
def _lower_lanes(host: HostBuilder) -> ir.Value:
    return host.sub(host.shl(WORD(1), host.service("lane")), WORD(1))


@implements(r"llvm\.nvvm\.barrier0\.or")
def _any_thread(host: HostBuilder, predicate: ir.Value) -> ir.Value:
    return cgutils.is_not_null(host, host.service("barrier", predicate))


@implements(r"llvm\.nvvm\.barrier0\.and")
def _all_threads(host: HostBuilder, predicate: ir.Value) -> ir.Value:
    return cgutils.is_null(host, host.service("barrier", cgutils.is_null(host, predicate)))


@implements(GRID_SYNC)
def _grid_sync(host: HostBuilder, handle: ir.Value, flags: ir.Value) -> None:
    host.service("grid_barrier")


@implements(r"frame\.enter")
def _enter_frame(host: HostBuilder) -> ir.Value:
    """A function that has been inlined takes no more of the stack, so it cannot run out."""
    return host.service("enter", 2**63 - 1)
