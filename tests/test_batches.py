import pytest
from numba import cuda, float32

import numba_addrspace as nas
from tests.batches import Batch, spaces_of_each
from tests.support import spaces
from tests.tiers import covering


def swaps(a, n):
    old, new = cuda.shared.array(32, float32), cuda.shared.array(32, float32)
    for i in range(n):
        new[i] = old[n - i] + 1
        old, new = (new, a) if a[i] else (old, new)


def clears(a, n):
    a[n] = 0


def compiled(cc):
    return [nas.compile(f, "void(f4[::1], i8)", cc=cc) for f in (clears, swaps, clears)]


@covering(most=1)
@pytest.mark.parametrize("cc", [(9, 0), (7, 5), (10, 0)], ids=str)
def test_a_batch_reads_as_each_kernel_does_alone(cc):
    codes = compiled(cc)
    assert spaces_of_each([code.cubin for code in codes], cc) == list(map(spaces, codes))


def test_a_failure_names_each_test_that_is_wrong():
    batch, (plain, mixed, _) = Batch(), compiled((9, 0))
    batch.expect("right", plain, has=[nas.GLOBAL], lacks=[nas.GENERIC])
    batch.expect("extra", mixed, lacks=[nas.GENERIC])
    batch.expect("missing", plain, has=[nas.SHARED])
    with pytest.raises(AssertionError, match=r"spaces: \{'extra': .*'missing': \['GLOBAL'\]\}"):
        batch.check()
