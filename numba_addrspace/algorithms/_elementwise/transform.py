"""`transform`: a function of the elements at each index."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda, int64, types

from numba_addrspace import device as nas
from numba_addrspace.algorithms import _tuning as tuning
from numba_addrspace.algorithms._elementwise.strided import (
    Strided,
    each,
    element_of,
    map_strided,
    strided_kernel,
)
from numba_addrspace.algorithms._plan import dtypes
from numba_addrspace.algorithms._plan.operators import Map, device
from numba_addrspace.algorithms._plan.plans import (
    Architectures,
    Plan,
    architecture,
    blocks_for,
    maker,
    plain_function,
    remembered,
)
from numba_addrspace.algorithms._plan.ufuncs import Operator
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.abi.views import View, merge_axes, sort_axes
from numba_addrspace.runtime.cache.recipes import Source, recipe
from numba_addrspace.runtime.launch.calls import Call, survey
from numba_addrspace.runtime.log.snapshots import Arguments
from numba_addrspace.runtime.stored import storable
from numba_addrspace.types.hardware import VECTOR_BYTES

MOST_INPUTS = 16


@recipe
def _kernel(op: Map, inputs: tuple[np.dtype, ...], wanted: np.dtype | None) -> Source:
    """For arrays that are contiguous, and aligned for vectors."""
    apply, returned = op.compile(inputs, wanted)
    result = returned if wanted is None else wanted
    # To Numba, an unsigned integer plus a literal is signed, so a function's sign says little.
    changes_sign = op.result is None and {returned.kind, result.kind} == {"i", "u"}
    if not (changes_sign or np.can_cast(returned, result, "same_kind")):
        raise TypeError(f"the operator returns {returned}, which an output of {result} cannot hold")
    tile = tuning.transform(result, *inputs)
    element, (threads, rows, width, _), per_block = dtypes.scalar(result), tile, tile.per_block
    pick = each(element_of, len(inputs))
    load = each(
        device(lambda x, i: (nas.load(nas.aligned(x, VECTOR_BYTES, False), i, width),)), len(inputs)
    )

    def transform(out: Any, arrays: Any) -> None:
        first = int64(cuda.blockIdx.x) * per_block
        if first + per_block > len(out):
            for index in nas.unroll(range(first + cuda.threadIdx.x, len(out), threads), 1):
                out[index] = apply(pick(arrays, index))
            return

        results = nas.local.array((rows, width), element)
        for row in nas.unroll(range(rows)):
            vectors = load(arrays, first + (row * threads + cuda.threadIdx.x) * width)
            for i in nas.unroll(range(width)):
                results[row, i] = apply(pick(vectors, i))
        whole = nas.aligned(out[first:][:per_block], VECTOR_BYTES, False)
        nas.block.store(whole, results, order="striped", threads=threads)

    arrays = types.BaseTuple.from_types([dtypes.array(dtype, layout="C") for dtype in inputs])
    return Source(transform, (dtypes.array(result, layout="C"), arrays), threads)


def _takes_vectors(views: list[View]) -> bool:
    for view in views:
        if view.strides != (view.dtype.itemsize,) or view.pointer % VECTOR_BYTES:
            return False
    return True


@storable("transform")
class Transform(Plan):
    """`plan(*inputs, out=None, stream=None)`"""

    dtypes: tuple[np.dtype, ...]
    result_dtype: np.dtype
    _per_block: int
    _packed: Kernel
    _strided: Strided

    @property
    def _names(self) -> tuple[str, ...]:
        return _names_for(len(self.dtypes))

    def __call__(self, *inputs: Any, out: Any = None, stream: Any = None) -> Any:
        if len(inputs) != len(self.dtypes):
            raise TypeError(f"this plan takes {len(self.dtypes)} inputs, not {len(inputs)}")
        return self._run(stream, (*inputs, out))[-1]

    def _as_called(self, arrays: Sequence[Any], *scalars: Any) -> Arguments:
        return Arguments(dict(zip(self._names, arrays[:-1], strict=False)), {"out": arrays[-1]}, {})

    def __post_init__(self) -> None:
        if not 0 < len(self.dtypes) <= MOST_INPUTS:
            raise ValueError(f"a transform cannot have {len(self.dtypes)} inputs")

    def _queue(self, call: Call, *arrays: Any) -> None:
        names = self._names
        sources = list(map(call.reads, names, arrays, self.dtypes))
        shape = sources[0].shape
        target = call.writes("out", arrays[-1], self.result_dtype, shape, in_place=True)
        for name, view in zip(names, (*sources, target), strict=True):
            if view.shape != shape:
                raise ValueError(f"`{name}` has the shape {view.shape}, and `inputs[0]` {shape}")

        views = [target, *sources]
        if target.size:
            if _takes_vectors(views) or _takes_vectors(views := merge_axes(sort_axes(views))):
                call.launch(self._packed, blocks_for(target.size, self._per_block), *views)
            else:
                map_strided(call, self._strided, views)


@functools.cache
def _names_for(count: int) -> tuple[str, ...]:
    if not 0 < count <= MOST_INPUTS:
        raise TypeError(f"transform takes from 1 to {MOST_INPUTS} inputs, and is given {count}")
    return *(f"inputs[{n}]" for n in range(count)), "out"


@maker
def make_transform(
    op: Operator, *input_dtypes: Any, result_dtype: Any = None, cc: Architectures = None
) -> Transform:
    """Compile `transform` for inputs of these dtypes."""
    inputs = tuple(map(dtypes.checked, input_dtypes, _names_for(len(input_dtypes))))
    wanted = None if result_dtype is None else dtypes.checked(result_dtype, "the result's dtype")
    function, cc = Map.of(op, *inputs), architecture(cc)
    packed = _kernel(cc, function, inputs, wanted)
    result = np.dtype(packed.parameters[0].dtype)
    strided = strided_kernel(cc, function, result, inputs)
    return Transform(inputs, result, tuning.transform(result, *inputs).per_block, packed, strided)


@plain_function
def transform(op: Operator, *inputs: Any, out: Any = None, stream: Any = None) -> Any:
    """Return `op(a[i], b[i], ...)` for each index of inputs that have one shape."""
    arrays = dict(zip(_names_for(len(inputs)), inputs, strict=False))
    cc, views = survey(stream, **arrays, **({} if out is None else {"out": out}))
    given = [view.dtype for view in views]
    result = None if out is None else given.pop()
    ready = remembered(make_transform, op, *given, result_dtype=result, cc=cc)
    return ready(*inputs, out=out, stream=stream)
