"""What the driver reports of an H100 SXM, under the names of `CUdevice_attribute`."""

from numba_addrspace.compiler.target import ComputeCapability
from numba_addrspace.types import hardware

MULTIPROCESSORS, MEMORY_BYTES = 132, 81079 << 20

_CARD = {
    "MULTIPROCESSOR_COUNT": MULTIPROCESSORS,
    "CLOCK_RATE": 1_980_000,  # in kHz, as is the next
    "MEMORY_CLOCK_RATE": 2_619_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 5120,
    "L2_CACHE_SIZE": 50 << 20,
    "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": 2,
    "ASYNC_ENGINE_COUNT": 3,
    "MAX_PITCH": 2**31 - 1,
    "TEXTURE_ALIGNMENT": 512,
    "TEXTURE_PITCH_ALIGNMENT": 32,
    "SURFACE_ALIGNMENT": 512,
    "COMPUTE_MODE": 0,  # any number of processes
    **{f"PCI_{part}_ID": 0 for part in ("DOMAIN", "BUS", "DEVICE")},
}
_FEATURES = {
    "CAN_MAP_HOST_MEMORY": True,
    "COMPUTE_PREEMPTION_SUPPORTED": True,
    "CONCURRENT_KERNELS": True,
    "CONCURRENT_MANAGED_ACCESS": True,
    "COOPERATIVE_LAUNCH": True,
    "ECC_ENABLED": True,
    "GLOBAL_L1_CACHE_SUPPORTED": True,
    "GPU_OVERLAP": True,
    "HOST_REGISTER_SUPPORTED": True,
    "LOCAL_L1_CACHE_SUPPORTED": True,
    "MANAGED_MEMORY": True,
    "MEMORY_POOLS_SUPPORTED": True,
    "STREAM_PRIORITIES_SUPPORTED": True,
    "UNIFIED_ADDRESSING": True,
    "HOST_NATIVE_ATOMIC_SUPPORTED": False,
    "INTEGRATED": False,
    "KERNEL_EXEC_TIMEOUT": False,
    "MULTI_GPU_BOARD": False,
    "PAGEABLE_MEMORY_ACCESS": False,
    "TCC_DRIVER": False,
}


def device_attributes(cc: ComputeCapability) -> dict[str, int]:
    """Return the card's, with the limits of the architecture that is emulated."""
    room, registers = hardware.multiprocessor(cc), hardware.MULTIPROCESSOR_REGISTERS
    dimensions = {
        f"MAX_{name}_DIM_{axis.upper()}": hardware.SPECIAL_REGISTERS[f"{register}.{axis}"][-1]
        for name, register in [("BLOCK", "ntid"), ("GRID", "nctaid")]
        for axis in "xyz"
    }
    return {
        **_CARD,
        **{name: int(is_there) for name, is_there in _FEATURES.items()},
        **dimensions,
        "COMPUTE_CAPABILITY_MAJOR": cc[0],
        "COMPUTE_CAPABILITY_MINOR": cc[1],
        "WARP_SIZE": hardware.WARP_SIZE,
        "TOTAL_CONSTANT_MEMORY": hardware.CONSTANT_BYTES,
        "MAX_THREADS_PER_BLOCK": hardware.MOST_THREADS,
        "MAX_REGISTERS_PER_BLOCK": registers,
        "REGISTERS_PER_BLOCK": registers,
        "MAX_SHARED_MEMORY_PER_BLOCK": hardware.STATIC_SHARED_BYTES,
        "SHARED_MEMORY_PER_BLOCK": hardware.STATIC_SHARED_BYTES,
        "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": room.block_shared_bytes,
        "RESERVED_SHARED_MEMORY_PER_BLOCK": room.reserved_shared_bytes,
        "MAX_BLOCKS_PER_MULTIPROCESSOR": room.blocks,
        "MAX_THREADS_PER_MULTIPROCESSOR": room.warps * hardware.WARP_SIZE,
        "MAX_REGISTERS_PER_MULTIPROCESSOR": registers,
        "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": room.shared_bytes,
    }
