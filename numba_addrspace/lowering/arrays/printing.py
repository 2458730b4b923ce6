"""`print` of arrays, complex numbers, vectors and bytes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from numba_addrspace._numba import cgutils, nvvm_utilities, print_item, seams
from numba_addrspace._numba.number_types import VectorType
from numba_addrspace.lowering.arrays.evaluator import Evaluator, LazyArray
from numba_addrspace.lowering.arrays.nests import Indices, for_each, word
from numba_addrspace.lowering.core import unit
from numba_addrspace.lowering.core.specialisations import refuse_at, statement_being_lowered
from numba_addrspace.types import Misuse
from numba_addrspace.types.numpy_types.array_expressions import ArrayExpression

_MOST_VALUES = 32  # that one `vprintf` takes
_OURS = types.Array, ArrayExpression, types.Complex, VectorType, types.CharSeq, types.Bytes


@seams.get_lowering
def _lower_print(
    stock: Callable[..., Any], context: Any, function: Any, sig: Any, **kws: Any
) -> Any:
    if getattr(function, "typing_key", function) is not print or not unit.current().typed:
        return stock(context, function, sig, **kws)

    def lower(builder: ir.IRBuilder, values: Sequence[ir.Value], *loc: Any) -> ir.Value:
        if len(values) > _MOST_VALUES and not any(isinstance(each, _OURS) for each in sig.args):
            return stock(context, function, sig, **kws)(builder, values)  # which warns of it
        line = _Printout(context, builder)
        known = getattr(statement_being_lowered(builder), "consts", {}).items()
        spelled = {n: types.literal(repr(each)) for n, each in known if isinstance(each, bytes)}
        line.listed("", " ", "\n", [spelled.get(*each) for each in enumerate(sig.args)], values)
        line.flush()
        return context.get_dummy_value()

    return lower


class _Printout:
    """Gathers as much as one `vprintf` can print, since other threads may come between two."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self._context, self._builder = context, builder
        self._template, self._values = "", list[ir.Value]()

    def add(self, template: str, *values: ir.Value) -> None:
        if len(self._values) + len(values) > _MOST_VALUES:
            self.flush()
        self._template += template
        self._values += values

    def flush(self) -> None:
        builder = self._builder
        if self._template:
            template = self._context.insert_string_const_addrspace(builder, self._template)
            packed = cgutils.make_anonymous_struct(builder, self._values)
            values = builder.bitcast(cgutils.alloca_once_value(builder, packed), cgutils.voidptr_t)
            builder.call(nvvm_utilities.declare_vprint(builder.module), (template, values))
        self._template, self._values = "", []

    def listed(
        self, opening: str, comma: str, closing: str, held: Any, values: Sequence[ir.Value]
    ) -> None:
        self.add(opening)
        for n, item in enumerate(zip(held, values, strict=True)):
            self.add(comma * (n > 0))
            self.item(*item)
        self.add(closing)

    def item(self, held: types.Type, value: ir.Value) -> None:
        context, builder = self._context, self._builder
        unpacked = functools.partial(cgutils.unpack_tuple, builder, value)
        if isinstance(held, types.CharSeq):
            ended = cgutils.make_anonymous_struct(builder, [value, cgutils.int8_t(0)])
            text = cgutils.alloca_once_value(builder, ended)
            self.add("b'%s'", builder.bitcast(text, cgutils.voidptr_t))
        elif isinstance(held, types.Array | ArrayExpression):
            self._array(Evaluator(context, builder).operand(held, value), [])
        elif isinstance(held, types.Complex):
            wide = context.cast(builder, value, held, types.complex128)
            self.add("(%f%+fj)", *cgutils.unpack_tuple(builder, wide, 2))
        elif isinstance(held, VectorType):
            length = held.num_elements
            self.listed("(", ", ", ")", [held.base_type] * length, unpacked(length))
        elif isinstance(held, types.BaseTuple):
            self.listed("(", ", ", ",)" if len(held) == 1 else ")", held, unpacked(len(held)))
        elif print_item.dispatch(type(held)) is not print_item.dispatch(object):
            template, values = print_item(held, context, builder, value)
            self.add(template, *values)
        else:
            fix = "print numbers, constant strings and bytes, and tuples and arrays of numbers"
            refuse_at(statement_being_lowered(builder), Misuse(f"cannot print a {held}", fix))

    def _array(self, array: LazyArray, index: Indices) -> None:
        if len(index) == len(array.shape):
            element = array.at(index)
            return self.item(element.type, element.value)
        extent, builder = array.shape[len(index)], self._builder
        self.add("[")
        if isinstance(extent, int) and extent <= _MOST_VALUES:
            for n in range(extent):
                self.add(" " * (n > 0))
                self._array(array, [*index, word(n)])
            return self.add("]")

        def step(own: Indices) -> None:
            texts = (self._context.insert_string_const_addrspace(builder, s) for s in ("", " "))
            self.add("%s", builder.select(cgutils.is_null(builder, own[0]), *texts))
            self._array(array, [*index, *own])
            self.flush()

        self.flush()
        for_each(builder, [word(extent)], step)
        return self.add("]")
