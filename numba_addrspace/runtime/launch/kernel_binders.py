"""The binder of a user's kernel. It serves any sizes, addresses and scalars that its code does."""

import enum
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from numba_addrspace._numba import typeof
from numba_addrspace.compiler.constants.spelling import spelling
from numba_addrspace.compiler.dispatch.streams import PER_THREAD_STREAM
from numba_addrspace.lowering.core.model import packed_strides
from numba_addrspace.runtime.abi.parameters import (
    Parameter,
    ParameterLayout,
    positions_of,
    words_of_array,
    words_of_map,
)
from numba_addrspace.runtime.abi.tensor_maps import (
    TensorMap,
    has_whole_chunks,
    is_mappable,
    unhinted,
    wrappers_of,
)
from numba_addrspace.runtime.abi.views import View
from numba_addrspace.runtime.launch.kernel_calls import BRACKETS, KernelCall
from numba_addrspace.runtime.launch.symbolic_calls import symbolic_view
from numba_addrspace.runtime.launch.tracing import Trace, leaves_in
from numba_addrspace.runtime.launch.variant_guards import VariantGuards
from numba_addrspace.runtime.stub.bytecode import Binder, Object, Place, UnboundError, Word


def trace_kernel(
    call: Any, given: tuple[Any, ...], result: None, configure: Callable[[Any], Any] | None = None
) -> Binder:
    """Return a binder that takes the arguments, and then a configuration that has `brackets`.

    With `configure`, it takes what that makes a configuration of.
    """
    args, configuration = given[0], configure(given[1]) if configure else given[1]
    is_ours = isinstance(call, KernelCall) and getattr(configuration, "brackets", None)
    if not is_ours or call.kernel.binary.raises is not None or configuration.pre_launch_callbacks:
        raise UnboundError
    if call.kernel.premises and not call.choice:  # it is from a log
        raise UnboundError
    trace, kernel = Trace(call), call.kernel
    code, operands = trace.code, {operand.name: operand for operand in call.operands}

    arrays, scalars, views, plain = {}, {}, {}, set()
    parts: list[tuple[Object, Any]] = []
    for name, argument, value in zip(
        call.given, code.argument(0).items(len(args)), args, strict=False
    ):
        if name in kernel.constants:
            guard_constant(argument, value)
        else:
            parts += leaves_in(argument, value)
    for (start, parameter), (argument, value) in zip(
        positions_of(kernel.parameters), parts, strict=True
    ):
        argument = functools.reduce(_unwrap, wrappers_of(value), argument)
        if not parameter.is_passed_by_address:
            scalars[parameter] = _read_scalar(argument, unhinted(value), parameter)
        elif parameter.ndim is None:  # a record
            raise UnboundError
        elif parameter.box:
            operand = operands[parameter.name]
            is_mappable(view := symbolic_view(trace.read(argument, operand), operand.view))
            if operand.is_written:
                has_whole_chunks(view)
            arrays[parameter] = words_of_map(view)
        else:
            view = trace.read(argument, operand := operands[parameter.name])
            views[at := start + parameter.data_field] = view
            plain |= {at} if _is_plain(operand.view, parameter) else set()
            _guard_layout(view, operand.view, parameter)
            arrays[parameter] = words_of_array(view)

    places: Iterator[Place] = iter(())
    if scalars:  # `struct` refuses what a parameter cannot hold
        layout = ParameterLayout(list(scalars))
        packed = code.call(layout.pack, *itertools.chain(*scalars.values())).characters()
        places = (Place(packed, offset) for offset in layout.offsets)
    fields = [
        field
        for p in kernel.parameters
        for field in arrays.get(p) or itertools.islice(places, len(p.fields))
    ]
    table = [x if isinstance(x, Place | View) else code.address(x) for x in fields]
    configured = code.call(configure, code.argument(1)) if configure else code.argument(1)
    brackets = configured.attribute("brackets").characters()
    launch = kernel, *_read_brackets(configured, brackets, configuration, call), table
    trace.guard_backend()
    if call.choice:
        guards = VariantGuards(code, call.choice.launch, fields, views, plain, brackets)
        guards.require(call.choice)
    trace.queue([("launch", launch) if step[0] == "launch" else step for step in call.steps])
    if call.choice:
        guards.note_run(call.choice)
    return code.finish(None)


def _unwrap(argument: Object, wrapper: Any) -> Object:
    """Guard a `TensorMap`, a `cuda.In` or the like, and return what is in it."""
    argument.require_type(type(wrapper))
    if not isinstance(wrapper, TensorMap):
        return argument.attribute("value")
    argument.attribute("box").require_equal(wrapper.box)
    argument.attribute("swizzle").require_is(wrapper.swizzle)
    return argument.attribute("array")


def guard_constant(argument: Object, value: Any) -> None:
    """Give up unless it is spelled as `value` is. `==` takes 1.0 for 1, and -0.0 for 0.0."""
    if isinstance(value, tuple):
        for each in leaves_in(argument, value):
            guard_constant(*each)
    elif type(value) in (bool, int, str):
        argument.require_type(type(value))
        argument.require_equal(value)
    elif inspect.isfunction(value):  # whose globals may have changed
        argument.require_type(type(value))
        argument.code.call(spelling, argument).require_equal(spelling(value))
    else:
        with argument.code.unless(argument, argument.code.object(value)):
            argument.require_type(type(value))
            argument.code.call(spelling, argument).require_equal(spelling(value))


def _read_scalar(argument: Object, value: Any, parameter: Parameter) -> list[Object]:
    """Return what `struct` is to pack. Mostly, the class settles the type and how it converts."""
    argument.require_type(type(value))
    if isinstance(value, enum.Enum):
        return _read_scalar(argument.attribute("value"), value.value, parameter)
    kinds = {"b": "b", "i": "iu", "u": "iu", "f": "iuf", "c": "iufc"}.get(parameter.dtype.kind, "")
    is_long = isinstance(value, int) and value >= 2**63  # so Numba took it for a `uint64`
    if is_long or not np.isscalar(value) or np.asarray(value).dtype.kind not in kinds:
        fields = argument.code.call(_converted, argument, typeof(value), parameter)
        return fields.items(len(parameter.fields))
    is_complex = parameter.dtype.kind == "c"
    words = [argument.attribute("real"), argument.attribute("imag")] if is_complex else [argument]
    return words * (1 + parameter.weak)


def _converted(value: Any, numba_type: Any, parameter: Parameter) -> tuple[Any, ...] | None:
    is_alike = typeof(value) == numba_type
    return tuple(parameter.words_of(parameter.convert(value))) if is_alike else None


def _is_plain(example: View, parameter: Parameter) -> bool:
    """Tell whether an array has just the strides of C order, and needs no more than that."""
    strides = packed_strides(example.shape, example.dtype.itemsize, "C")
    is_promised = parameter.layout == "F" or (parameter.alignment or 1) > 1
    return list(example.strides) == strides and not is_promised


def _guard_layout(view: Any, example: View, parameter: Parameter) -> None:
    """Guard what `Parameter.check` and `is_aligned` test, and the layout that Numba would type."""
    itemsize, promised = view.dtype.itemsize, parameter.alignment or 1
    for extent, wanted in zip(view.shape, parameter.shape or (), strict=False):
        if wanted is not None:
            extent.require(wanted)
    if _is_plain(example, parameter):  # as most are, so it has to be quick
        for stride, wanted in zip(
            view.strides, packed_strides(view.shape, itemsize, "C"), strict=True
        ):
            stride.require(wanted)
        return _require_multiples([view.pointer], view.dtype.alignment)

    has_elements = view.size.is_nonzero() if view.shape else 1
    steps = [view.pointer * has_elements, *_if_used(view, view.strides, has_elements)]
    _require_multiples(steps, view.dtype.alignment)
    _require_multiples(steps[:-1] if parameter.aligned_rows and view.shape else steps[:1], promised)
    if parameter.aligned_rows and view.shape:
        excess = [stride - itemsize for stride in view.strides]
        _if_used(view, excess, has_elements)[-1].require(0)
    for order in "CF"[: len(view.shape)]:
        packed = packed_strides(view.shape, itemsize, order)
        excess = [stride - wanted for stride, wanted in zip(view.strides, packed, strict=True)]
        is_packed = example.is_packed(order)
        _any(_if_used(view, excess, has_elements)).is_nonzero().require(not is_packed)
        if is_packed and parameter.layout in (order, "A"):
            break
    return None


def _if_used(view: Any, words: Sequence[Word], has_elements: Any) -> list[Word]:
    """Return the word of each axis, or 0 where no element depends on its stride."""
    are_used = ((extent - 1).is_nonzero() & has_elements for extent in view.shape)
    return list(map(operator.mul, words, are_used))


def _any(words: Sequence[Word]) -> Word:
    return functools.reduce(operator.or_, words)


def _require_multiples(words: Sequence[Word], alignment: int) -> None:
    if alignment > 1:
        (_any(words) & alignment - 1).require(0)


def _read_brackets(
    argument: Object, brackets: Word, configuration: Any, call: KernelCall
) -> tuple[Any, ...]:
    """Return the grid and the block as three words, the dynamic shared bytes, and the stream."""
    argument.attribute("pre_launch_callbacks").length().require(0)
    *shape, asked = (brackets.load(at) for at in range(0, BRACKETS.size - 8, 8))
    *_, traced, handle = BRACKETS.unpack(configuration.brackets)
    stream: Any = brackets.load(BRACKETS.size - 8)
    if call.is_alike_on_any_stream and handle > PER_THREAD_STREAM:
        (stream < PER_THREAD_STREAM + 1).require(0)
    else:
        stream.require(handle)
        stream = call.stream
    if call.kernel.is_for_one_configuration:
        argument.attribute("brackets").require_equal(configuration.brackets)
    if call.kernel.binary.exact_threads:  # the driver would take fewer
        for axis, threads in enumerate(call.shape[3:], 3):
            (brackets.load(4 * axis) & 0xFFFF_FFFF).require(threads)
    if needed := call.kernel.binary.dynamic_bytes:
        (asked < needed).require(traced < needed)
    return shape, needed if traced < needed else asked, stream
