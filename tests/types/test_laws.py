"""Conversion is a preorder, and unification is its least upper bound."""

import functools
import itertools
import pickle
from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import float32, from_dtype, int32, types
from numba.core.typeconv import Conversion
from numba.cuda.descriptor import cuda_target
from numba.cuda.itanium_mangler import mangle_type

import numba_addrspace as nas
from numba_addrspace.types import erase, place, space_of
from numba_addrspace.types.array import Facts
from tests.tiers import covering

context = cuda_target.typing_context
unify = context.unify_pairs

Pair = namedtuple("Pair", "first second")
POINT = from_dtype(np.dtype([("x", "f4"), ("y", "f4")]))


def converts(source, target):
    return context.can_convert(source, target) is not None


def typed_arrays(dtype=float32, layout="C", readonly=False, aligned=True):
    facts = itertools.product(nas.AddressSpace, [None, (4, 8), (48, 0), (8, 4)], [None, 8, 16])
    stock = functools.partial(nas.CUDAArray, dtype, 2, layout, readonly, aligned=aligned)
    return [stock(addrspace=space, shape=shape, alignment=n) for space, shape, n in facts]


def forms(typed):
    """Draw one of `typed` or its stock type. Hypothesis takes far longer to build one each time."""
    return st.sampled_from(typed) | st.sampled_from(typed).map(erase)


FIELDS = itertools.product([float32], "CFA", [False, True], [False, True])
arrays = forms([array for fields in FIELDS for array in typed_arrays(*fields)])
alike = forms(typed_arrays())
pairs = st.tuples(alike, alike)

# In each family, any two types unify.
FAMILIES = {
    "array": arrays,
    "record": st.sampled_from(nas.AddressSpace).map(lambda space: place(POINT, space)),
    "tuple": pairs.map(types.Tuple),
    "namedtuple": pairs.map(lambda items: types.BaseTuple.from_types(items, Pair)),
    "optional": alike.map(types.Optional),
    "iterator": alike.map(types.ArrayIterator),
    "zip": pairs.map(types.ZipType),
}
every_family = pytest.mark.parametrize("family", FAMILIES)


@covering(most=3)
@every_family
@given(st.data())
def test_unification_is_a_semilattice(family, data):
    a, b, c = (data.draw(FAMILIES[family]) for _ in range(3))
    assert unify(a, a) == a
    assert unify(a, b) is not None
    assert unify(a, b) == unify(b, a)
    assert unify(unify(a, b), c) == unify(a, unify(b, c))


@covering(most=3)
@every_family
@given(st.data())
def test_unification_is_the_least_upper_bound(family, data):
    a, b, c = (data.draw(FAMILIES[family]) for _ in range(3))
    assert converts(a, unify(a, b))
    assert converts(b, unify(a, b))
    assert (converts(a, c) and converts(b, c)) == converts(unify(a, b), c)


@covering(most=3)
@every_family
@given(st.data())
def test_conversion_is_transitive(family, data):
    a, b, c = (data.draw(FAMILIES[family]) for _ in range(3))
    assert converts(a, unify(unify(a, b), c))
    assert converts(a, c) or not (converts(a, b) and converts(b, c))


@covering(most=3)
@every_family
@given(st.data())
def test_erasure_gives_what_stock_would(family, data):
    a, b = (data.draw(FAMILIES[family]) for _ in range(2))
    assert converts(a, erase(a))
    assert erase(unify(a, b)) == unify(erase(a), erase(b))


@given(arrays, arrays)
def test_conversion_never_changes_space_or_invents_a_fact(a, b):
    source, target = Facts.of(a), Facts.of(b)
    assert converts(a, b) == (
        converts(erase(a), erase(b))
        and (
            target.addrspace in (source.addrspace, nas.GENERIC)
            or (source.addrspace, target.addrspace) == (nas.SHARED, nas.CLUSTER)
        )
        and target.shape in (source.shape, None)
        and (target.alignment or 0) <= (source.alignment or 0)
    )


@given(arrays, arrays)
def test_unification_keeps_what_both_agree_on(a, b):
    first, second, both = map(Facts.of, (a, b, unify(a, b)))
    spaces = {space_of(a), space_of(b)}
    wider = nas.CLUSTER if spaces == {nas.SHARED, nas.CLUSTER} else nas.GENERIC
    assert both.addrspace == (first.addrspace if len(spaces) == 1 else wider)
    assert both.shape == (first.shape if first.shape == second.shape else None)
    assert (both.alignment or 0) == min(first.alignment or 0, second.alignment or 0)


@given(arrays | FAMILIES["record"], arrays | FAMILIES["record"])
def test_names_mangling_and_keys_differ_where_types_do(a, b):
    for identify in (str, mangle_type, lambda t: t.key, lambda t: t._code):
        assert (identify(a) == identify(b)) == (a == b)
    assert pickle.loads(pickle.dumps(a)) == a


@given(st.sampled_from(typed_arrays()), st.sampled_from(typed_arrays(int32)))
def test_different_dtypes_never_meet(a, b):
    assert unify(a, b) is None
    assert not converts(a, b)


def test_a_signature_that_keeps_the_space_rates_better():
    tile = nas.CUDAArray(float32, 1, "C", addrspace=nas.SHARED, shape=(4,))
    assert context.can_convert(tile, nas.SHARED(float32[:])) == Conversion.promote
    assert context.can_convert(tile, float32[::1]) == Conversion.safe


def test_only_plain_arrays_are_placed():
    class Foreign(types.Array):
        pass

    for other in (types.NestedArray(float32, (2,)), Foreign(float32, 1, "C")):
        assert place(other, nas.GLOBAL) is other
    assert place(float32[::1], nas.GLOBAL) == nas.GLOBAL(float32[::1])
