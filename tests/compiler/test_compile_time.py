"""A compile does not repeat itself, and takes as long from any depth of the stack."""

import operator
import resource
from collections import defaultdict

from numba import cuda
from numba.cuda.extending import overload
from numba.cuda.target import CUDATypingContext

import numba_addrspace as nas


def faults_of_calls_at(depth):
    """Every frame here is of one size, so at some depth the calls cross any nearby boundary."""
    if depth:
        return depth > 0 and faults_of_calls_at(depth - 1)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(1000):
        faults_of_calls_at(-1)
    return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before


def test_no_call_within_a_compile_maps_memory():
    faults = []

    def probe():
        pass

    @overload(probe, target="cuda")
    def _probe():
        faults.extend(map(faults_of_calls_at, range(400)))
        return lambda: None

    nas.compile(lambda: probe(), (), cc=(9, 0))
    assert max(faults) < 500


def test_an_operator_is_typed_once_for_each_pair_of_types(monkeypatch):
    def sums(a):
        i = cuda.threadIdx.x
        a[i] = a[0] + a[1] + a[2] + a[3] + (i + i)

    def counted(context, function, args, kws):
        asked[getattr(function, "typing_key", None)].append(args)
        return search(context, function, args, kws)

    asked, search = defaultdict(list), CUDATypingContext._resolve_user_function_type
    monkeypatch.setattr(CUDATypingContext, "_resolve_user_function_type", counted)
    nas.compile(sums, "void(f8[::1])", cc=(9, 0))
    assert len(asked[operator.add]) == 3
