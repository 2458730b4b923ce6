"""A sample of numba-cuda's tests under `run --emulate`. `make upstream-emulated` runs all."""

import pytest

from tests.tiers import full
from tests.upstream.running import run
from tests.upstream.verdict import EmulatedRun, known_failures

EVERYDAY = "cuda_array_interface forall multithreads retrieve_autoconverted_arrays sm stream_api"
MORE = "constmem cooperative_groups gufunc multiprocessing print random sync warp_ops"


@pytest.mark.parametrize(
    "files", [pytest.param(EVERYDAY, id="everyday"), pytest.param(MORE, id="more", marks=full)]
)
def test_a_sample(files, tmp_path):
    modules = [f"cudapy.test_{name}" for name in files.split()]
    outcomes, _ = run("emulated", tmp_path, modules, ["-n", "0"])
    assert list(outcomes.values()).count("passed") >= 40
    log = (tmp_path / "emulated.log").read_text(errors="replace")
    assert EmulatedRun(outcomes, known_failures()).complaints() == [], log
