"""`fill` of an N-D array: by the driver where a memset does it, and else by a kernel."""

import functools
import math
from typing import Any

import numpy as np

from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.packed import Packed
from numba_addrspace.algorithms._elementwise.strided import Strided, moving
from numba_addrspace.algorithms._plan import dtypes, plans
from numba_addrspace.algorithms._plan.plans import Architectures, ComputeCapability
from numba_addrspace.algorithms._plan.sources import SCALAR, Source, zipped
from numba_addrspace.runtime.abi.views import View, merge_axes, sort_axes
from numba_addrspace.runtime.launch.calls import Call, survey
from numba_addrspace.runtime.log.snapshots import Arguments
from numba_addrspace.runtime.stored import storable

_WIDEST_MEMSET = 4


def _pattern(dtype: np.dtype, value: Any) -> bytes:
    return np.asarray(dtypes.converted("value", value, dtype)).tobytes()


@functools.lru_cache(maxsize=64, typed=True)
def _known_pattern(dtype: np.dtype, value: float, sign: float) -> bytes:
    """To convert a value takes as long as the rest of a call. `sign` tells 0.0 from -0.0."""
    return _pattern(dtype, value)


@storable("fill")
class Fill(plans.Plan):
    """`plan(dst, value, *, stream=None)`"""

    dtype: np.dtype
    _strided: Strided
    _vectors: Packed | None = None

    _names, _output = ("dst",), "dst"

    def __call__(self, dst: Any, value: Any, *, stream: Any = None) -> Any:
        if type(value) in (int, float):
            pattern = _known_pattern(self.dtype, value, value or math.copysign(1, value))
        else:
            pattern = _pattern(self.dtype, value)
        return self._run(stream, (dst,), pattern)

    def _as_called(self, given: dict[str, Any], *scalars: Any) -> Arguments:
        (value,) = np.frombuffer(scalars[0], self.dtype)
        return Arguments({}, given | {"value": value}, {"value": value})

    def _queue(self, call: Call, dst: Any, pattern: bytes) -> None:
        target = call.changes("dst", dst, self.dtype)
        queue_fill(self, call, target, pattern)


def queue_fill(ready: Fill, call: Call, dst: View, pattern: bytes) -> None:
    """Set each element to these bytes, as part of a call."""
    if not dst.size:
        return
    packed, unit = (len(pattern),), pattern[:_WIDEST_MEMSET]
    if dst.strides != packed:
        (dst,) = merge_axes(sort_axes([dst]))
    is_memset = dst.strides == packed and pattern == unit * (len(pattern) // len(unit))
    vectors = ready._vectors if ready._vectors and ready._vectors.takes([dst]) else None
    if is_memset and not (vectors and dst.nbytes >= tuning.LEAST_BY_KERNEL):
        call.set(dst, unit)
    else:
        (bits,) = np.frombuffer(pattern, dtypes.bits_of(dst.dtype))
        (vectors or ready._strided).queue(call, [dst], call.passes(bits, bits.dtype, None))


def design_fill(cc: ComputeCapability, dtype: np.dtype) -> Fill:
    """Return the plan."""
    moves = cc, zipped(Source(SCALAR, bits := dtypes.bits_of(dtype))), moving(bits)
    return Fill(dtype, Strided.build(*moves), Packed.build(*moves))


def make_fill(dtype: Any, *, cc: Architectures = None) -> Fill:
    """Compile `fill` for arrays of `dtype`."""
    return plans.compiled(design_fill, cc, dtypes.checked(dtype))


@plans.plain_function
def fill(dst: Any, value: Any, *, stream: Any = None) -> Any:
    """Set each element of `dst` to `value`, and return the array."""
    cc, (target,) = survey(stream, dst=dst)
    return plans.remembered(design_fill, cc, dtypes.checked(target.dtype))(
        dst, value, stream=stream
    )
