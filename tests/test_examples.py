import re

import pytest

from tests.support import ROOT, python, tool

OUTPUT = {
    "debugging.py": "Each blended column",
    "prefix_sum.py": r"typed=False: [1-9]\d* generic.*\ntyped=True: 0 generic accesses of [1-9]",
    "histogram.py": "Atomics: GLOBAL SHARED\n",
    "transpose.py": "Spaces: GLOBAL SHARED\n",
    "vector_copy.py": "The copy is vector, 16 bytes at a time",
}
EXAMPLES = sorted(path.name for path in ROOT.glob("examples/*.py"))


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize(
    "hardware",
    [{"CUDA_VISIBLE_DEVICES": ""}, pytest.param({}, marks=pytest.mark.gpu)],
    ids=["emulator", "gpu"],
)
def test_example_shows_its_point_and_matches_numpy(name, hardware):
    result = python(ROOT / "examples" / name, **hardware)
    assert result.returncode == 0, result.stderr
    assert re.search(OUTPUT[name], result.stdout)
    assert "matches NumPy" in result.stdout


@pytest.mark.gpu
@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("check", ["memcheck", "racecheck"])
def test_compute_sanitizer_finds_nothing(name, check):
    sanitizer = [tool("compute-sanitizer"), "--tool", check, "--error-exitcode", "1"]
    result = python(ROOT / "examples" / name, under=sanitizer)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "matches NumPy" in result.stdout
    assert re.search(r"SUMMARY: 0 (errors|hazards)", result.stdout)
