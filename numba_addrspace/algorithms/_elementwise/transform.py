"""`transform`, a function of the elements at each index, and `copy`, which may need it."""

from typing import Any

from numba_addrspace.algorithms._elementwise.copy import design_copy
from numba_addrspace.algorithms._elementwise.packed import Packed
from numba_addrspace.algorithms._elementwise.strided import Strided, unchanged
from numba_addrspace.algorithms._elementwise.surveys import Survey
from numba_addrspace.algorithms._plan import dtypes, plans
from numba_addrspace.algorithms._plan.dtypes import MOST_COLUMNS, Dtype
from numba_addrspace.algorithms._plan.plans import Architectures, ComputeCapability
from numba_addrspace.algorithms._plan.sources import COUNTER, Source, applied, source_of, zipped
from numba_addrspace.algorithms._plan.ufuncs import Operator, ufunc_of
from numba_addrspace.algorithms._tile.intake import same_shape, take_captured, take_inputs
from numba_addrspace.runtime.abi.parameters import leaves
from numba_addrspace.runtime.abi.views import merge_axes, sort_axes
from numba_addrspace.runtime.launch.calls import Call, survey
from numba_addrspace.runtime.log.snapshots import Arguments
from numba_addrspace.runtime.stored import storable


@storable("transform", 3)
class Transform(plans.TilePlan):
    """`plan(*inputs, out=None, stream=None)`"""

    result_dtype: Dtype
    _packed: Packed
    _strided: Strided

    _names = "inputs", "out"

    @property
    def _results(self) -> Dtype:
        return self.result_dtype

    def __call__(self, *inputs: Any, out: Any = None, stream: Any = None) -> Any:
        if len(inputs) != (count := len(self._inputs.sources[0].parts)):
            raise TypeError(f"this plan takes {count} inputs, not {len(inputs)}")
        return self._run(stream, (inputs, out))

    def _as_called(self, given: dict[str, Any], *scalars: Any) -> Arguments:
        _, named, numbers, _ = plans.TilePlan._as_called(self, given)
        inputs = {f"inputs[{n}]": each for n, each in enumerate(named["inputs"])}
        return Arguments(inputs, {"out": named["out"]}, numbers)

    def _queue(self, call: Call, inputs: Any, out: Any) -> None:
        (x,), captured = take_inputs(call, self, inputs), take_captured(call, self)
        targets = []
        for (name, array), dtype in zip(
            leaves("out", out), dtypes.columns(self.result_dtype), strict=True
        ):
            targets.append(call.writes(name, array, dtype, x.shape, in_place=True))
            same_shape([(name, targets[-1].shape), ("inputs", x.shape)])
        if not targets[0].size:
            return

        views = [*targets, *x.arrays]
        is_counted = any(leaf.kind == COUNTER for leaf in self._inputs.sources[0].walk())
        if not (is_counted or self._packed.takes(views)):
            views = merge_axes(sort_axes(views))
        kernel = self._packed if self._packed.takes(views) else self._strided
        kernel.queue(call, views, x.element, captured)


def _check_count(inputs: tuple[Any, ...]) -> None:
    if not 0 < len(inputs) <= MOST_COLUMNS:
        raise TypeError(
            f"transform takes from 1 to {MOST_COLUMNS} inputs, and is given {len(inputs)}"
        )


def _design(
    cc: ComputeCapability, op: Operator, source: Source, scalars: tuple[Any, ...], wanted: Any
) -> Transform:
    """`scalars` has each input that is Python's number. `wanted` may have None for a column."""
    is_whole = wanted is not None and None not in dtypes.columns(wanted)
    closure, parts = applied(op, scalars, source.parts, wanted if is_whole else None)
    returned = closure.map.result
    result = returned if wanted is None else dtypes.filled(wanted, returned)
    # To Numba, an unsigned integer plus a literal is signed, so a function's sign says little.
    pairs = zip(dtypes.columns(returned), dtypes.columns(result), strict=False)
    loses_sign = ((a.kind, b.kind) == ("i", "u") for a, b in pairs)
    if not dtypes.can_hold(result, returned) or (ufunc_of(op) and any(loses_sign)):
        problem = f"the operator returns {dtypes.spelled(returned)}, which an output of"
        raise TypeError(f"{problem} {dtypes.spelled(result)} cannot hold")

    source, function = zipped(*parts), closure.giving(result).map
    kernels = Packed.build(cc, source, function), Strided.build(cc, source, function)
    return Transform(plans.Inputs.of([source], closure), result, *kernels)


def _scalars_in(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(
        dtypes.of_its_class(each) if type(each) in dtypes.WEAK else None for each in inputs
    )


def make_transform(
    op: Operator, *input_dtypes: Any, result_dtype: Any = None, cc: Architectures = None
) -> Transform:
    """Compile `transform` for inputs of these dtypes."""
    _check_count(input_dtypes)
    if result_dtype is not None:
        result_dtype = dtypes.checked_columns(result_dtype, "the result's dtype")
    source = source_of("inputs", input_dtypes)
    return plans.compiled(_design, cc, op, source, _scalars_in(input_dtypes), result_dtype)


@plans.plain_function
def transform_columns(op: Operator, inputs: tuple[Any, ...], out: Any, stream: Any) -> Any:
    """`transform`, with the inputs in the very tuple where a binder finds their scalars."""
    _check_count(inputs)
    found = Survey(stream, inputs=inputs, out=out)
    arguments = op, found.source("inputs"), _scalars_in(inputs), found.out_dtype()
    return plans.remembered(_design, found.cc, *arguments)._run(stream, (inputs, out))


def transform(op: Operator, *inputs: Any, out: Any = None, stream: Any = None) -> Any:
    """Return `op(a[i], b[i], ...)` for each index of inputs that have one shape, or are scalars."""
    return transform_columns(op, inputs, out, stream)


def materialised(x: Any, out: Any = None, stream: Any = None) -> Any:
    """Return the elements of a lazy input in an array, or in a tuple of them."""
    return transform_columns(unchanged, (x,), out, stream)


@plans.plain_function
def copy(dst: Any, src: Any, *, stream: Any = None) -> Any:
    """Copy `src` to `dst`, which has the same shape and dtype, and return that."""
    if isinstance(src, tuple):  # which only a kernel can read
        found = Survey(stream, src=src, out=dst)
        if (given := found.source("src").element) != (wanted := found.out_dtype()):
            problem = f"`src` must have the dtype {dtypes.spelled(wanted)}"
            raise TypeError(f"{problem}, and has {dtypes.spelled(given)}")
        return materialised(src, dst, stream)
    cc, (target, _) = survey(stream, dst=dst, src=src)
    return plans.remembered(design_copy, cc, dtypes.checked(target.dtype))(dst, src, stream=stream)
