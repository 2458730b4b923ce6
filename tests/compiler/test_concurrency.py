"""A child can emulate, whatever another thread was doing when it was forked."""

import pytest

from tests.support import python
from tests.tiers import full

PROGRAM = """
import os, signal, threading, time
import numpy as np
from numba import cuda, int32
from numba.extending import overload

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms._plan import plans
from numba_addrspace.compiler import offline
from numba_addrspace.emulator import jit

parent, begun = os.getpid(), threading.Event()

def linger():
    if os.getpid() == parent and not begun.is_set():
        begun.set()
        time.sleep(1)

def lingering(function):
    return lambda *args, **options: linger() or function(*args, **options)

def one(): ...

@overload(one, target="cuda")
def _():
    if busy is compiling:
        linger()
    return lambda: 1

@nas.jit
def count(a, n):
    tile = cuda.shared.array(32, int32)
    tile[cuda.threadIdx.x] = 0
    for _ in range(n):
        tile[cuda.threadIdx.x] += one()
    a[cuda.threadIdx.x] = tile[cuda.threadIdx.x]

def counts(n):
    with nas.emulate(max_steps=10**12):
        count[1, 32](a := np.zeros(32, np.int32), n)
    return (a == n).all()

def fills():
    with nas.emulate():
        algorithms.fill(a := np.zeros(3), 2)
    return (a == 2).all()

def running():
    counts(1)
    threading.Timer(0.3, begun.set).start()
    counts(10**9)

def compiling():
    counts(1)

def in_llvm():
    with nas._numba.llvm_lock:
        linger()

def building_an_algorithm():
    offline.build = lingering(offline.build)
    fills()

def keeping_a_plan():
    values = plans._plans._values
    values.move_to_end = lingering(values.move_to_end)
    fills()

busy = {busy}
threading.Thread(target=busy, daemon=True).start()
begun.wait()
if not os.fork():
    signal.alarm(100)
    os._exit(not (counts(3) and fills()))
print(os.wait()[1], flush=True)
os._exit(0)
"""


@full
@pytest.mark.parametrize(
    "busy", ["running", "compiling", "in_llvm", "building_an_algorithm", "keeping_a_plan"]
)
def test_a_child_emulates_while_a_thread_of_its_parent_is(busy, tmp_path):
    result = python("-c", PROGRAM.format(busy=busy), NUMBA_ADDRSPACE_CACHE_DIR=str(tmp_path))
    assert result.stdout == "0\n", result.stderr


def test_a_process_forked_while_a_thread_makes_a_singleton_makes_its_own():
    program = """if True:
        import os, signal, threading
        from numba_addrspace.compiler.concurrency import once

        parent, begun, forked = os.getpid(), threading.Event(), threading.Event()

        @once
        def maker():
            if os.getpid() == parent:
                begun.set()
                forked.wait()
            return os.getpid()

        threading.Thread(target=maker).start()
        begun.wait()
        if not os.fork():
            signal.alarm(10)
            os._exit(maker() == parent)
        forked.set()
        print(os.wait()[1], maker() == parent)
    """
    assert python("-c", program).stdout == "0 True\n"
