"""Extensions from a package that has never heard of numba_addrspace."""

import numpy as np
from numba import cuda, extending, from_dtype, types
from numba.cuda.extending import intrinsic, overload

POINT = np.dtype([("x", "f4"), ("v", "f4", (2,))], align=True)


def kind(value): ...


@overload(kind, target="cuda")
def _(value):
    if value == from_dtype(POINT):
        return lambda value: 1
    if isinstance(value, types.NestedArray):
        return lambda value: 2
    if isinstance(value, types.UniTuple):
        return lambda value: 3
    return lambda value: 12345


def first_sum(a, b): ...


@extending.overload(first_sum, target="cuda")
def _(a, b):
    assert a == b
    return lambda a, b: a[0] + b[0]


@intrinsic
def shorten(context, array):
    def lower(context, builder, signature, args):
        view = context.make_array(signature.args[0])(context, builder, args[0])
        view.shape = context.make_tuple(
            builder, types.UniTuple(types.intp, 1), [view.nitems.type(1)]
        )
        return view._getvalue()

    return array(array), lower


def kernel(points, a, out):
    small, large = cuda.shared.array(4, np.float32), cuda.shared.array(8, np.float32)
    small[0] = 10
    out[0], out[1], out[2] = kind(points[0]), kind(points[0].v), kind((small, large))
    out[3], out[4] = first_sum(small, a), len(shorten(large))


@intrinsic
def load_first(context, array):
    def lower(context, builder, signature, args):
        return builder.load(context.make_array(signature.args[0])(context, builder, args[0]).data)

    return array.dtype(array), lower
