"""The fields of a plan of version 3 must agree with each other, and with its kernels."""

import operator
import sys

import numpy as np
import pytest

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import counting, mapped
from numba_addrspace.runtime import stored
from numba_addrspace.runtime.abi.binaries import Kernel
from numba_addrspace.runtime.cache import recipes
from numba_addrspace.runtime.format import container, schema, stored_dtypes
from tests.runtime.format.test_container import no_driver, with_field  # noqa: F401
from tests.runtime.stored import THIRD
from tests.tiers import full

ARRAY, SCALAR = ({"kind": kind, "dtype": "<i4"} for kind in ("array", "scalar"))
CAPTURE = {"leaf": SCALAR, "name": "n", "value": {"dtype": "<i4", "bits": "01000000"}}
X, LAZY, CAPTURING = "inputs.sources.0", "reduce_of_a_lazy_input", "transform_with_captured_numbers"
COLUMNS, KERNELS = "sort_columns_along_an_axis", "its kernels are not those"

FIELDS = [
    ("reduce", "inputs.sources", [], "it has 0 inputs"),
    ("reduce", "inputs.sources", [ARRAY] * 2, "it has 2 inputs"),
    ("reduce", f"{X}.kind", "matrix", "kind is out of range"),
    ("reduce", f"{X}.kind", "counter", r"passes 0 for `x\[0\]`, which takes 1"),
    ("reduce", f"{X}.kind", "scalar", "no array and no counter"),
    ("reduce", f"{X}.kind", "mapped", "wrong `dtype` or `parts`"),
    ("reduce", f"{X}.parts", [ARRAY], "wrong `dtype` or `parts`"),
    ("reduce", f"{X}.dtype", None, "wrong `dtype` or `parts`"),
    ("reduce", f"{X}.dtype", "<i8", r"`x\[0\]\[0\]` is no array of int64"),
    (LAZY, f"{X}.parts.1.kind", "scalar", r"`x\[1\]\[1\]` is no scalar"),
    (LAZY, f"{X}.parts.1", ..., r"passes 1 for `x\[1\]`, which takes 2"),
    ("select_columns_by_a_mask", f"{X}.dtype", ["<i4"], "wrong `dtype` or `parts`"),
    ("select_columns_by_a_mask", "inputs.sources.1", ..., "passes 2 for"),
    ("segmented_reduce", "inputs.sources.1", ARRAY, r"`offsets\[0\]\[0\]` is no array of int32"),
    ("segmented_sort", "inputs.sources.1", ARRAY, r"`offsets\[0\]\[0\]` is no array of int32"),
    ("lower_bound", "inputs.sources.1.dtype", "<f8", r"`values\[0\]\[0\]` is no array"),
    ("radix_sort", X, ARRAY, KERNELS),
    (COLUMNS, f"{X}.parts.0.kind", "cell", r"passes 1 for `x\[0\]`"),
    (CAPTURING, "inputs.captures", [], "passes 0 for `op`, which takes 2"),
    (CAPTURING, "inputs.captures.0.value.bits", "00", "value is out of range"),
    (CAPTURING, "inputs.captures.0.leaf", ARRAY, "the captured `scale` is no array"),
    (CAPTURING, "inputs.captures.1", CAPTURE, r"`op\[1\]` is no scalar of int32"),
    ("select", "inputs.captures", [CAPTURE], "passes 1 for `tests`, which takes 0"),
    ("merge_sort", "inputs.captures", [CAPTURE], "passes 1 for `less`, which takes 0"),
    ("reduce", "by_warps", None, "by_warps must be of type dict"),
    ("argmin", "by_threads", None, KERNELS),
    ("scan_along_an_axis", "by_threads", None, KERNELS),
    ("histogram_in_global_memory", "fill", None, KERNELS),
    ("top_k", "tournament", None, KERNELS),
    ("top_k_by_sorting", "around_sorts", [], KERNELS),
    ("radix_sort", "sorter.sweepers.2", ..., KERNELS),
    ("merge_sort", "sorter.mergers.0.merge_level", None, KERNELS),
    ("merge_sort", "sorter.mergers.1.plan_level", None, KERNELS),
    ("segmented_sort", "sorter.mergers.0.locate", None, KERNELS),
    (COLUMNS, "gather", None, KERNELS),
    (COLUMNS, "packers", [None], KERNELS),
    (COLUMNS, "copies", [], KERNELS),
    ("inclusive_scan", "tile.threads", 32, KERNELS),
    ("reduce", "tile.threads", 33, "threads is out of range"),
    ("reduce", "tile.rows", 1 << 30, "rows is out of range"),
    ("top_k", "tile.width", 3, "width is out of range"),
    ("transform", "packed.width", 1 << 20, "width is out of range"),
    ("fill", "vectors.width", 0, "width is out of range"),
    ("select", "per_block", 1, "per_block is out of range"),
    ("argsort", "sorter.sweepers.0.per_block", 1 << 30, "per_block is out of range"),
    ("merge_sort", "sorter.mergers.0.shape.items", 1 << 20, "items is out of range"),
    ("argmin", "axes", [64], "is out of range: 64"),
]


@pytest.mark.parametrize(
    ("name", "path", "value", "message"), FIELDS, ids=[f"{f[0]}.{f[1]}" for f in FIELDS]
)
def test_fields_that_disagree_are_refused(name, path, value, message):
    with pytest.raises(nas.FormatError, match=message):
        nas.deserialize(with_field(name, path, value, THIRD))


@pytest.mark.timeout(10)
def test_an_input_that_is_nested_past_any_use_is_refused():
    source = ARRAY
    for _ in range(300):
        source = {"kind": "mapped", "dtype": "<i4", "parts": [source]}
    with pytest.raises(nas.FormatError, match="nested past any limit"):
        nas.deserialize(with_field("reduce", X, source, THIRD))


def test_a_plan_of_version_3_cannot_pass_for_an_older_one():
    contents, sections = container.unpack(memoryview((THIRD / "reduce.blob").read_bytes()))
    del contents["variants"][0]["fields"]["by_warps"]["binary"]["dependent"]
    with pytest.raises(nas.FormatError, match="reduce has the unknown field"):
        nas.deserialize(container.pack(contents, sections, 1))


def forms(dtype, n=np.uint8(3)):  # noqa: B008
    """Yield makers, each with its arguments."""
    lazy, pair = mapped(lambda v, i, s: (v, i > s + n)[0], dtype, counting(1), 2), (dtype, "u1")
    for x in dtype, lazy, pair:
        yield "reduce", x, lambda a, b: a if n > 1 else b
        yield "inclusive_scan", x, lambda a, b: a if n > 1 else b
        yield "segmented_reduce", x, lambda a, b: a if n > 1 else b
        yield "transform", lambda v, i: (v, i > n)[0], x, counting(1)
        yield "select", x, lambda v: n > 1
        yield "three_way_partition", x, None, lambda v: n > 1
        yield "unique_by_key", x, x
        yield "reduce_by_key", x, x, lambda a, b: a if n > 1 else b
        yield "run_length_encode", x
        yield "lower_bound", x, x
        yield "top_k", x, 3
        yield "top_k", x, 3000
        yield "argsort", x
        yield "radix_sort", x, x
        yield "segmented_sort", x, x
        yield "merge_sort", x
    yield "transform", operator.neg, counting(1)


@full
@pytest.mark.parametrize("dtype", ["?", "i1", "bfloat16", "f4", "M8[s]", "c16"])
def test_the_checks_pass_any_plan_that_can_be_made(dtype, monkeypatch):
    """It compiles no kernel: in the emulator, one knows its parameters from its recipe."""
    kernels, least = [], 2
    by_index = schema.Conversion(
        int, lambda k: kernels.append(k) or len(kernels), lambda n: kernels[n - 1]
    )
    fields = schema.Schema(stored_dtypes.CONVERSIONS | {Kernel: by_index})
    monkeypatch.setattr(recipes.RecipeKernel, "prepare", lambda kernel: None)
    with nas.emulate():
        for name, *arguments in forms(dtype):
            options = {"less": lambda a, b: least > 1} if name == "merge_sort" else {}
            plan = getattr(algorithms, f"make_{name}")(*arguments, **options)
            stored._check(fields.read(fields.write(plan, type(plan)), type(plan), name))


def scaled(factor):
    return lambda v: abs(v) * factor + 1


def test_a_mapped_function_keeps_the_digest_that_blobs_know_it_by():
    digests = {11: "8a1f485bdef86b006831930a7f355466", 12: "b5feb2189fc06b22b4bad562e4efc127"}
    x = np.float32([-1, 3])
    with nas.emulate():
        blob = nas.serialize(algorithms.make_reduce(mapped(scaled(0.5), np.float32)))
        assert digests[sys.version_info.minor].encode() in blob
        loaded = nas.deserialize(blob)
        assert loaded(mapped(scaled(2.0), x)) == loaded((x, 2.0)) == 10
