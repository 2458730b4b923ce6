"""Plans of a few lines, which have a launcher and owe nothing to the algorithms."""

import functools

from numba import cuda, types

from numba_addrspace.compiler import target
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.launch.calls import Call
from numba_addrspace.runtime.launch.launcher import Launcher
from numba_addrspace.runtime.plan_binders import trace_plan

WARM = 2  # the calls before there is a binder
THREADS = 32


def bound(queue, arrays_of=lambda arrays, *rest: arrays):
    """Return `run(stream, arrays, *rest)`, which has `queue(call, *arrays, *rest)` do the work."""

    def call_once(stream, arrays, *rest):
        named = {f"a{n}": array for n, array in enumerate(arrays_of(arrays, *rest))}
        with Call(stream, **named) as call:
            call.perform(lambda either: queue(either, *arrays, *rest))
        return call.results(arrays)

    launcher = Launcher(call_once, trace_plan)
    return lambda *args: launcher.run(*args)


def built(write):
    """Return `kernel(*arguments)`, for a function that gives a kernel's Python and its types."""

    @functools.wraps(write)
    def source(*arguments):
        return KernelSource(*write(*arguments), THREADS)

    return lambda *arguments: recipe(source)(target.usable(), *arguments)


@built
def storing(element):
    """Each thread stores a scalar."""

    def store(out, value):
        out[cuda.threadIdx.x] = value

    return store, (types.Array(element, 1, "C"), element)
