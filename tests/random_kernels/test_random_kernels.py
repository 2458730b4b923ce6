import pytest

from tests.random_kernels.comparison import BUILDS, MODES, check
from tests.support import launches
from tests.tiers import covering


@covering(most=6)
@launches
@pytest.mark.parametrize("seed", range(24))
def test_matches_python(seed):
    """The seeds take the modes and the builds in turn. `python -m tests.random_kernels` has all."""
    check(seed, list(MODES)[seed // 2 % len(MODES)], list(BUILDS)[seed % len(BUILDS)])
