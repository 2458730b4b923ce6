import pytest

from tests.random_variants.comparison import check, describe
from tests.support import launches
from tests.tiers import covering


@covering(most=4)
@launches
@pytest.mark.parametrize("seed", range(24))
def test_every_variant_matches_stock(seed, backend):
    """Every fourth seed is of floats. `python -m tests.random_variants` runs more."""
    print(describe(seed))
    check(seed, on_gpu=backend == "gpu")
