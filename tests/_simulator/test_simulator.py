"""Programs that use the package run under NUMBA_ENABLE_CUDASIM=1."""

import textwrap

import numba_addrspace as nas
from tests.support import python
from tests.tiers import full


def simulate(program):
    result = python("-c", textwrap.dedent(program), NUMBA_ENABLE_CUDASIM="1")
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_allocators_and_narrowing():
    output = simulate("""
        import numpy as np
        import numba_addrspace as nas
        from numba import cuda, float32
        from tests.device import test_allocation, test_narrowing

        nas.install()
        test_allocation.EXPLICIT.check(nas.jit(lineinfo=True, launch_bounds=32))
        test_allocation.EXPLICIT.check(nas.jit((nas.GLOBAL(float32[::1]),)))
        test_narrowing.test_is_in_by_type_and_by_address(lambda f: nas.jit(cuda.jit(f)))
        nas.uninstall()
        print(all(hasattr(nas, name) for name in nas.__all__))
    """)
    assert output == "True\n"


def test_vectors_copies_and_atomics():
    output = simulate("""
        import numpy as np
        import numba_addrspace as nas
        from numba import cuda, float32

        @nas.jit(int32=True, wraparound=False)
        def kernel(a, out):
            first = nas.shared.dynamic((2, 4), float32)
            second = nas.shared.dynamic(4, float32, after=first)
            nas.block.fill(second, 1)
            nas.block.copy_async(first, nas.aligned(a, 16))
            nas.block.commit()
            nas.block.wait()
            for i in nas.unroll(range(2)):
                nas.atomic.add(second, i, val=1, order="release")
            nas.fence()
            nas.prefetch(a, 0)
            cuda.syncthreads()
            nas.block.copy(out[0], second)
            nas.store(out, (1, 0), nas.load(first, (1, 0), 4), cache="l2")
            nas.copy(out[2], first[0])
            nas.load_async(out, (3, 1), a, 7)
            nas.fill(out[3, ::2], 9)

        kernel[1, 3](np.arange(8, dtype=np.float32), out := np.zeros((4, 4), int))
        print(out.tolist())
    """)
    assert output == "[[4, 4, 1, 1], [4, 5, 6, 7], [0, 1, 2, 3], [9, 7, 9, 0]]\n"


def test_a_warp_collective():
    assert not simulate("""
        from tests.device import test_sorts

        test_sorts.test_lanes_find_those_with_the_same_value()
    """)


@full
def test_collectives():
    output = simulate("""
        import numba_addrspace as nas
        from tests.device import test_collectives as tests
        from tests.device import test_sorts

        tests.test_each_warp_reduces_and_scans_its_own_values_in_order()
        tests.test_local_arrays_are_scanned_in_blocked_order(nas.block, 70)
        tests.test_tiles_are_blocked_or_striped_and_end_with_their_array(nas.warp, 32)
        tests.test_an_exclusive_scan_and_an_empty_reduction_start_from_the_identity(nas.warp)
        tests.test_items_change_order_through_scratch()
        test_sorts.test_ties_keep_their_order_and_segments_their_place_in_a_block_of_any_shape(
            nas.jit
        )
        test_sorts.test_a_merge_puts_nans_last_and_keeps_the_signs_of_zeros()
        test_sorts.test_every_key_keeps_its_value_whatever_less_does()
        print([sorted(vars(group)) for group in (nas.warp, nas.block)])
    """)
    assert output == f"{[nas.warp.__all__, nas.block.__all__]}\n"


def test_refusals():
    output = simulate("""
        import numpy as np
        import numba_addrspace as nas
        import pytest
        from numba_addrspace import algorithms
        from numba_addrspace.cli import main

        with pytest.raises(nas.AddressSpaceError, match="cannot cast a GLOBAL array to SHARED"):
            nas.jit(lambda a: nas.cast(a, nas.SHARED))[1, 1](np.zeros(1))
        with pytest.raises(NotImplementedError, match="unset NUMBA_ENABLE_CUDASIM"):
            nas.compile(lambda: None, ())
        with pytest.raises(NotImplementedError, match="unset NUMBA_ENABLE_CUDASIM"):
            nas.emulate()
        with pytest.raises(NotImplementedError, match="unset NUMBA_ENABLE_CUDASIM"):
            algorithms.reduce(np.zeros(1))
        with pytest.raises(NotImplementedError, match="cluster= needs nas.emulate"):
            nas.jit(cluster=2)
        with pytest.raises(NotImplementedError, match="cluster.peer needs nas.emulate"):
            nas.cluster.peer(np.zeros(1), 0)
        with pytest.raises(NotImplementedError, match="inside a kernel"):
            nas.shared.array(4, np.float32)
        print(main(["demo"]))
    """)
    assert output == "2\n"


def test_autotune_takes_the_first_combination():
    output = simulate("""
        import numpy as np
        import numba_addrspace as nas
        from numba import cuda

        @nas.autotune(STEP=[3, 5], THREADS=[2, 4])
        @nas.jit(float32=True)
        def kernel(out, STEP: nas.constexpr, start):
            out[cuda.grid(1)] = start + STEP

        kernel[1, lambda THREADS: THREADS](out := np.zeros(4), start=1)
        print(out.tolist())
    """)
    assert output == "[4.0, 4.0, 0.0, 0.0]\n"
