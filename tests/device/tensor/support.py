"""What the tests of tiles and fragments have in common."""

import collections
import re

import ml_dtypes
import numpy as np
import pytest
from numba import cuda

from tests.support import instructions

BF16 = np.dtype(ml_dtypes.bfloat16)
THREADS = {"warp": 32, "warpgroup": 128}
needs_hopper = pytest.mark.skipif(
    cuda.is_available() and cuda.get_current_device().compute_capability < (9, 0),
    reason="needs sm_90",
)


def small_integers(shape, dtype, seed=0):
    """Every sum of their products is exact, in whatever order."""
    return np.random.default_rng(seed).integers(-7, 8, shape).astype(dtype)


def mnemonics(code):
    """Count the instructions by the first part of their names."""
    return collections.Counter(
        re.match(r"(?:@\S+ +)?(\w+)", each)[1] for each in instructions(code)
    )
