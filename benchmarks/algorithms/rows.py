"""The rows, by "group/name/size". Listing them needs no GPU, and none of the peers."""

import functools
import importlib
import re
from typing import NamedTuple

from benchmarks.algorithms import first_calls

SIZES = 50_001, 1 << 20, 3_000_001
HUGE, BIG = 1 << 28, 1 << 26
MEANS = {"sizes": 1.1, "axes": 1.2}  # the least geometric mean of a group's rows that have targets
OF_BASELINE = 0.97  # the target of a `large` row, as a share of an earlier run's ratio


class Row(NamedTuple):
    """`target` is the least that our speed over the fastest peer's should be."""

    case: str  # a function, as "module.name", that takes `n` and the options
    n: int
    target: float | None
    options: dict

    def make(self):
        module, _, name = self.case.partition(".")
        cases = importlib.import_module(f"benchmarks.algorithms.{module}")
        return getattr(cases, name)(self.n, **self.options)


ROWS = {}


def add(group, title, case, n, target=None, size=None, **options):
    power = n.bit_length() - 1
    key = f"{group}/{title}/{size or (f'2^{power}' if n == 1 << power else n)}"
    assert key not in ROWS, key
    ROWS[key] = Row(case, n, target, options)


def add_with_plan(group, title, case, n, target, **options):
    """For a function that waits, add its plan too, against a CUB that does not wait either."""
    add(group, title, case, n, target, **options)
    add(group, f"{title},plan", case, n, plan=True, **options)


def matching(patterns):
    return [key for key in ROWS if any(re.search(pattern, key) for pattern in patterns or [""])]


def _large():
    """These time plans, which every release has, so that releases can be compared."""
    large = functools.partial(add, "large", plan=True)
    lengths = {"16": 16, "1000": 1000, "1000000": 10**6, "mixed": None}
    for suffix, itemsize in ("", 4), (",8-byte", 8):
        flat = functools.partial(large, n=HUGE, size=f"2^28{suffix}", itemsize=itemsize)
        flat("reduce", "cases.reduce")
        flat("reduce,lambda", "cases.reduce", op=lambda a, b: a + b)
        for name in "transform", "copy", "fill":
            flat(name, f"cases.{name}")
        flat("copy,transposing", "cases.copy", is_transposed=True)
        for name in "inclusive_scan", "exclusive_scan":
            flat(name, "cases.scan", name=name)
        for bins in 256, 2048, 8192:
            flat(f"histogram,{bins}", "cases.histogram", bins=bins)
        flat("histogram,256,equal", "cases.histogram", bins=256, is_uniform=False)
        for name in "select", "three_way_partition", "unique_by_key":
            flat(name, f"compactions.{name}")
        for title, length in lengths.items():
            flat(f"segmented_reduce,{title}", "cases.segmented_reduce", length=length)

    for name in "radix_sort", "merge_sort":
        large(name, "sorting.sort", HUGE, name=name)
        large(f"{name},pairs", "sorting.sort_pairs", HUGE, name=name)
        for spread in "sorted", "reversed", "16-values":
            large(f"{name},{spread}", "sorting.sort", HUGE, name=name, spread=spread)
        large(name, "sorting.sort", HUGE, size="2^28,8-byte", name=name, kind="u", itemsize=8)
    large("merge_sort,lambda", "sorting.sort", HUGE, name="merge_sort", less=lambda a, b: a < b)
    for title, length in lengths.items():
        large(f"segmented_sort,{title}", "sorting.segmented_sort", HUGE, length=length)
    large("lower_bound", "sorting.search", BIG)
    large("lower_bound,sorted", "sorting.search", BIG, spread="sorted")


def _sizes(n):
    one, both = (functools.partial(f, "sizes", n=n, target=0.95) for f in (add, add_with_plan))
    for name in "reduce", "transform", "copy", "fill":
        one(name, f"cases.{name}")
    for name in "inclusive_scan", "exclusive_scan":
        one(name, "cases.scan", name=name)
    one("inclusive_scan,int32", "cases.scan", name="inclusive_scan", is_integer=True)
    one("histogram,256", "cases.histogram", bins=256, counter="int32")
    for name in "argmin", "argmax":
        one(name, "cases.extremum", name=name)
    for name in "select", "three_way_partition", "unique_by_key":
        both(name, f"compactions.{name}")
    for name in "run_length_encode", "reduce_by_key":
        both(f"{name},16", f"compactions.{name}", run=16)
    for title, length in {"16": 16, "1000": 1000, "mixed": None}.items():
        both(f"segmented_reduce,{title}", "cases.segmented_reduce", length=length)
        both(f"segmented_sort,{title}", "sorting.segmented_sort", length=length)
    for name in "radix_sort", "merge_sort":
        one(name, "sorting.sort", name=name)
    one("merge_sort,lambda", "sorting.sort", name="merge_sort", less=lambda a, b: a < b)
    one("radix_sort,pairs", "sorting.sort_pairs", name="radix_sort")
    one("argsort", "sorting.argsort")
    one("top_k,100", "sorting.top_k", k=100)
    for name in "lower_bound", "upper_bound":
        one(name, "sorting.search", name=name, index="int32")


def _pipelines():
    add("fused", "dot", "cases.dot", BIG, 1.0)
    add("fused", "norm", "cases.norm", BIG, 1.0)
    add("fused", "argmin", "cases.extremum", BIG, 1.0, name="argmin")

    for axis in 0, 1:
        along = functools.partial(add, "axes", n=BIG, axis=axis)
        for width in 8, 512, 1 << 20:
            size = f"{BIG // width}x{width}"
            along(f"sum,axis={axis}", "axes.total", target=0.95, size=size, width=width)
        for name in "scan", "argmin", "sort":
            along(f"{name},axis={axis}", f"axes.{name}", size="8192x8192", width=8192)

    add("columns", "select", "compactions.select_columns", BIG, 1.0)
    for name in "run_length_encode", "reduce_by_key":
        for run in 2, 16, 1000:
            add_with_plan("columns", f"{name},{run}", f"compactions.{name}", BIG, 1.0, run=run)

    add("top_k", "100", "sorting.top_k", BIG, 1.2, k=100)
    add("top_k", "50", "sorting.top_k_of_rows", 4096 * 32768, 1.2, size="4096x32768")
    add("top_k", "100,ascending", "sorting.top_k", BIG, k=100, is_ascending=True)
    add("top_k", "10000", "sorting.top_k", BIG, k=10_000)

    sorts = functools.partial(add, "sorts", n=BIG)
    sorts("argsort,float32", "sorting.argsort", target=1.1)
    sorts("argsort,int32", "sorting.argsort", target=1.1, kind="i")
    sorts("argsort,float32,to-int64", "sorting.argsort", target=1.1, index="int64")
    sorts("merge_sort,skewed", "sorting.sort", target=1.1, name="merge_sort", kind="f")
    sorts(
        "merge_sort,skewed,lambda",
        "sorting.sort",
        name="merge_sort",
        kind="f",
        less=lambda a, b: a < b,
    )
    for itemsize in 4, 8:
        keys = {"kind": "i", "itemsize": itemsize, "spread": "16-bit"}
        sorts(f"radix_sort,int{8 * itemsize},16-bit", "sorting.sort", name="radix_sort", **keys)


_large()
for _n in SIZES:
    _sizes(_n)
_pipelines()
for _name in first_calls.OURS:
    add("first", _name, "first", first_calls.N, name=_name)
