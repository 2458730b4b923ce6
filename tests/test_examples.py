import re

import pytest

from tests.support import ROOT, python

OUTPUT = {
    "debugging.py": "Each blended column",
    "prefix_sum.py": r"typed=False: [1-9]\d* generic.*\ntyped=True: 0 generic accesses of [1-9]",
    "histogram.py": "Atomics: GLOBAL SHARED\n",
}


@pytest.mark.parametrize("name", sorted(p.name for p in ROOT.glob("examples/*.py")))
@pytest.mark.parametrize(
    "hardware",
    [{"CUDA_VISIBLE_DEVICES": ""}, pytest.param({}, marks=pytest.mark.gpu)],
    ids=["emulator", "gpu"],
)
def test_example_shows_its_point_and_matches_numpy(name, hardware):
    result = python(ROOT / "examples" / name, **hardware)
    assert result.returncode == 0, result.stderr
    assert re.match(OUTPUT[name], result.stdout)
    assert "matches NumPy" in result.stdout
