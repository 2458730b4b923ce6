import re
import runpy
import sys
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

import numba_addrspace as nas
from numba_addrspace.compiler import target
from tests.support import ROOT, launches, python, tool
from tests.tiers import covering, full

OUTPUT = {
    "debugging.py": "Each blended column",
    "prefix_sum.py": r"typed=False: [1-9]\d* generic.*\ntyped=True: 0 generic accesses of [1-9]",
    "histogram.py": "Atomics: GLOBAL SHARED\n",
    "cluster_histogram.py": "Atomics: CLUSTER GLOBAL\n",
    "matmul.py": r"register tiles .* GENERIC .*\nthe same, typed (?!.*GENERIC).* SHARED 16 B",
    "n_body.py": "Spaces: GLOBAL\n",
    "pytorch_ops.py": "THREADS=",
    "cupy_medians.py": "The medians run from 1",
    "cell_list.py": "has the most neighbours",
    "group_by.py": r"Shop \d+ leads",
    "dask_chunks.py": r"(?s)(A worker cannot compile.*){2}Two workers counted 159",
    "attention.py": "",
    "tensor_matmul.py": "",
    "transpose.py": "Spaces: GLOBAL SHARED\n",
    "vector_copy.py": "The copy is vector, 16 bytes at a time",
}
LIBRARIES = {"attention.py": "torch", "cupy_medians.py": "cupy", "pytorch_ops.py": "torch"}
EXAMPLES = sorted(path.name for path in ROOT.glob("examples/*.py"))
NO_COMPILING = """
from numba_addrspace import _numba
_numba.Kernel.__init__ = None
print("A worker cannot compile", flush=True)
"""


def run(name, *arguments, **options):
    if library := LIBRARIES.get(name):
        pytest.importorskip(library)
        if "CUDA_VISIBLE_DEVICES" in options:
            pytest.skip(f"{name} needs a GPU")
    if name.startswith("dask"):
        options["DASK_DISTRIBUTED__WORKER__PRELOAD"] = repr([NO_COMPILING])
    return python(ROOT / "examples" / name, *arguments, **options)


@full
@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize(
    "hardware",
    [{"CUDA_VISIBLE_DEVICES": ""}, pytest.param({}, marks=pytest.mark.gpu)],
    ids=["emulator", "gpu"],
)
def test_example_shows_its_point_and_matches_numpy(name, hardware):
    result = run(name, **hardware)
    assert result.returncode == 0, result.stderr
    assert re.search(OUTPUT[name], result.stdout)
    assert "matches NumPy" in result.stdout
    assert hardware or "the emulator" not in result.stdout


@full
@pytest.mark.gpu
@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("check", ["memcheck", "racecheck"])
def test_compute_sanitizer_finds_nothing(name, check):
    sanitizer = [tool("compute-sanitizer"), "--tool", check, "--error-exitcode", "1"]
    result = run(name, *["256"] * (name == "matmul.py"), under=sanitizer)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "matches NumPy" in result.stdout
    assert re.search(r"SUMMARY: 0 (errors|hazards)", result.stdout)


def without_pytorch(name):
    with mock.patch.dict(sys.modules, torch=mock.MagicMock()):
        return runpy.run_path(str(ROOT / "examples" / name))


@launches
@covering(most=1)
@pytest.mark.parametrize(
    ("causal", "dtype", "width"), [(True, ml_dtypes.bfloat16, 64), (False, np.float16, 128)]
)
def test_attention_matches_numpy_at_any_length_without_pytorch(causal, dtype, width):
    if target.usable() != (9, 0):
        pytest.skip("needs sm_90")
    launch = without_pytorch("attention.py")["launch"]
    for length in 1, 128, 300:
        q, k, v = np.random.default_rng(0).normal(size=(3, 2, length, width)).astype(dtype)
        launch(out := np.zeros_like(q), q, k, v, causal)
        x, y, z = (each.astype(float) for each in (q, k, v))
        weights = np.exp(x @ y.swapaxes(1, 2) / width**0.5) * (np.tri(length) if causal else 1)
        expected = weights / weights.sum(2, keepdims=True) @ z
        np.testing.assert_allclose(out.astype(float), expected, 2**-7, 2**-7)


@full
def test_the_pytorch_ops_kernels_match_numpy_without_pytorch():
    example = without_pytorch("pytorch_ops.py")
    x = np.random.default_rng(0).normal(size=(3, 1000)).astype(ml_dtypes.bfloat16)
    normed, shares, wide = np.zeros_like(x), np.zeros_like(x), x.astype(float)
    with nas.emulate():
        example["rms_norm_kernel"][3, lambda THREADS: THREADS](normed, x, x[0], 1e-6, 1000)
        example["softmax_kernel"][3, lambda THREADS: THREADS](shares, x, 1000)
    expected = wide / np.sqrt((wide**2).mean(1)[:, None] + 1e-6) * wide[0]
    np.testing.assert_allclose(normed.astype(float), expected, 2**-7)
    expected = np.exp(wide) / np.exp(wide).sum(1)[:, None]
    np.testing.assert_allclose(shares.astype(float), expected, 2**-7)
