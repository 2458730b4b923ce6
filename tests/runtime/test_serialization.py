"""Blobs of plans: what comes back, for which GPUs, and those of earlier releases."""

import contextlib
import copy
import json
import pickle
import typing
from collections.abc import Hashable

import numpy as np
import pytest
from numba import cuda, uint8

import numba_addrspace as nas
from benchmarks.shipping.catalogue import CASES
from numba_addrspace import algorithms
from numba_addrspace.algorithms import _tuning
from numba_addrspace.runtime import serialization, stored
from numba_addrspace.runtime.backend import functions, gpu
from numba_addrspace.runtime.backend.emulated import Emulated
from numba_addrspace.runtime.format import schema, stored_dtypes
from numba_addrspace.runtime.log import entries
from tests.algorithms.support import assert_same, noise
from tests.runtime.stored import BLOBS, FIRST, FOURTH, SECOND, THIRD, VERSIONS, blob_id
from tests.support import ROOT, launches, python
from tests.tiers import covering, full

X = noise(5000, "f4")
TUNED = "copy", "fill", "transform", "segmented_sort"


def first_blob(name):
    return (FIRST / f"{name}.blob").read_bytes()


def skip_unless_hopper(backend="gpu"):
    if backend == "gpu" and cuda.get_current_device().compute_capability != (9, 0):
        pytest.skip("the stored blobs are for sm_90")


@full
@pytest.mark.parametrize("version", sorted({b.parent for b in BLOBS}), ids=lambda path: path.name)
@pytest.mark.parametrize(
    "hardware",
    [{"CUDA_VISIBLE_DEVICES": ""}, pytest.param({}, marks=pytest.mark.gpu)],
    ids=["emulator", "gpu"],
)
def test_every_earlier_blob_gives_right_results_with_no_compiler(version, hardware):
    skip_unless_hopper("emulator" if hardware else "gpu")
    blobs = sorted(version.glob("*.blob"))
    result = python("-m", "benchmarks.shipping.bare", *blobs, **hardware)
    assert result.returncode == 0, result.stderr
    assert list(json.loads(result.stdout)) == [blob.stem for blob in blobs]


@pytest.mark.gpu
def test_threads_may_all_make_the_first_call():
    skip_unless_hopper()
    program = f"""if True:
        import pickle, numpy as np
        from concurrent.futures import ThreadPoolExecutor
        fill = pickle.load(open({str(FIRST / "fill.pickle")!r}, "rb"))
        print(sum(ThreadPoolExecutor(8).map(lambda n: fill(np.zeros(1), n)[0], range(8))))
    """
    result = python("-c", program)
    assert result.stdout == "28.0\n", result.stderr


def test_each_maker_and_each_kind_has_an_earlier_blob():
    makers = {name.removeprefix("make_") for name in algorithms.__all__ if "make_" in name}
    assert {blob.stem for blob in BLOBS} == CASES.keys() >= makers | {"kernel"}
    classes = {cls for versions in stored._KINDS.values() for cls in versions.values()}
    assert {type(stored.load(blob.read_bytes())) for blob in BLOBS} == classes


def keys_of(hint, seen):
    """Yield the keys of each class that is stored as part of `hint`."""
    if isinstance(hint, Hashable) and hint not in seen:
        seen.add(hint)
        for field in schema._fields(hint):
            yield field.key
            yield from keys_of(field.hint, seen)
        for part in typing.get_args(hint):
            yield from keys_of(part, seen)


def test_each_stored_field_is_in_the_manual_and_in_an_earlier_file():
    """So none can be renamed unnoticed."""
    roots = (
        *(cls for versions in stored._KINDS.values() for cls in versions.values()),
        stored._Contents,
        stored._StoredKernel,
        stored_dtypes._Record,
        entries.Entry,
    )
    keys = {key for root in roots for key in keys_of(root, set())}
    files = [path for version in (*VERSIONS, SECOND, FOURTH) for path in version.rglob("*.*")]
    logged = [entry for path in files if path.suffix == ".jsonl" for entry in entries.read(path)]
    written = b"".join(path.read_bytes() for path in files)
    written += b"".join(getattr(entry, "blob", None) or b"" for entry in logged)
    assert [key for key in keys if f'"{key}":'.encode() not in written] == []
    manual = (ROOT / "docs" / "formats.md").read_text()
    assert [key for key in [*keys, *stored._KINDS] if f"`{key}`" not in manual] == []


@pytest.mark.parametrize("path", BLOBS, ids=blob_id)
def test_nothing_is_lost_in_loading(path):
    loaded = stored.load(blob := path.read_bytes())
    contents = [
        stored.container.unpack(memoryview(b)) for b in (blob, stored.dump(loaded._variants))
    ]
    for manifest, _ in contents:
        del manifest["release"]
    assert contents[0] == contents[1]


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_a_new_blob_gives_right_results(name):
    case = CASES[name]
    case.check(case.call(nas.deserialize(nas.serialize(case.make())), *case.on_device()))


@full
@pytest.mark.parametrize(
    "path",
    [
        *(version / f"{name}.blob" for version in VERSIONS for name in TUNED),
        THIRD / "sort_columns_along_an_axis.blob",
    ],
    ids=blob_id,
)
def test_a_blob_does_not_go_by_this_releases_tuning(path, monkeypatch):
    monkeypatch.setattr(_tuning, "STRIDED", _tuning.Tile(128, 32))
    monkeypatch.setattr(_tuning, "GATHER_THREADS", 1024)
    for shape in "transpose_side", "transform", "mergings":
        monkeypatch.delattr(_tuning, shape)
    with nas.emulate(checks=False):
        case = CASES[path.stem]
        case.check(case.call(nas.deserialize(path.read_bytes()), *case.on_device()))


@covering(most=1)
@launches
@pytest.mark.parametrize("init", [None, -0.0, np.inf, np.nan, 0.1])
def test_a_new_plan_comes_back_as_it_was(init):
    plan = algorithms.make_reduce("f4", max, init=init)
    blob = nas.serialize(plan)
    for clone in nas.deserialize(bytearray(blob)), pickle.loads(pickle.dumps(plan)):
        assert (type(clone), clone.dtype, clone.result_dtype) == (type(plan), "f4", "f4")
        assert clone(-abs(X) - 1).tobytes() == plan(-abs(X) - 1).tobytes()
        assert nas.serialize(clone) == blob
    assert repr(clone).startswith("<reduce(dtype=float32, result_dtype=float32) for compute cap")
    assert copy.deepcopy(plan) is plan


def test_a_loaded_plan_checks_its_arrays(backend):
    skip_unless_hopper(backend)
    sort, keys = nas.deserialize(first_blob("merge_sort")), noise(8, "i2")
    with pytest.raises(TypeError, match="`keys` must have the dtype int16, and has float32"):
        sort(X)
    with pytest.raises(TypeError, match="sorts keys alone"):
        sort(keys, keys)
    with pytest.raises(ValueError, match="cannot be flattened"):
        sort(cuda.to_device(noise((4, 4), "i2"))[:, :3])
    with pytest.raises(ValueError, match=r"must have shapes \(M, K\)"):
        nas.deserialize(first_blob("matmul"))(np.ones(3), np.ones(3))


def test_an_earlier_pickle_loads(backend):
    skip_unless_hopper(backend)
    for version in VERSIONS:
        fill = pickle.loads((version / "fill.pickle").read_bytes())
        assert_same(fill(np.zeros(3), 1.5), np.full(3, 1.5))


@pytest.fixture(scope="module")
def histogram():
    """Its counters fit in the shared memory of sm_90, and not of sm_75."""
    return algorithms.make_histogram_even("u2", 20_000, (0, 20_000), cc=[(9, 0), (7, 5)])


@full
@pytest.mark.parametrize(("cc", "shared_bytes"), [((7, 5), 0), ((9, 0), 80_004), ((8, 6), 0)])
def test_each_architecture_gets_its_own_variant(histogram, cc, shared_bytes, monkeypatch):
    asked, launch = [], Emulated.launch
    monkeypatch.setattr(Emulated, "launch", lambda *args: asked.append(args[3]) or launch(*args))
    monkeypatch.setattr("numba_addrspace.compiler.target.usable", lambda: cc)
    with nas.emulate():
        counts = nas.deserialize(nas.serialize(histogram))(np.arange(9, dtype="u2"))
    launched = [shared_bytes] if shared_bytes else [0, 0]  # the first clears the counters
    assert (asked, counts.sum(), counts[8]) == (launched, 9, 1)


def test_a_blob_may_have_fewer_architectures_but_no_more(histogram):
    assert list(stored.load(nas.serialize(histogram))._variants) == [(7, 5), (9, 0)]
    assert list(stored.load(nas.serialize(histogram, cc=(9, 0)))._variants) == [(9, 0)]
    with pytest.raises(ValueError, match=r"7.5 and 9.0 alone: make it with cc=\[\(8, 0\)\]"):
        nas.serialize(histogram, cc=[(8, 0)])
    for wrong in [], [(9, 0), (9, 9)], [90]:
        with pytest.raises(ValueError, match="cc must be one of"):
            algorithms.make_fill("u1", cc=wrong)


def mock_gpu(cc, monkeypatch):
    """Return the binaries that it is given to load."""
    device, seen = gpu.Gpu.__new__(gpu.Gpu), []
    device.ordinal, device.cc, device.prepare = 0, cc, lambda kernel: seen.append(kernel.binary)
    monkeypatch.setattr(gpu, "current", lambda: device)
    monkeypatch.setattr(serialization.target, "has_gpu", lambda: True)
    return seen


@pytest.mark.parametrize(("cc", "loaded"), [((8, 6), (8, 0)), ((9, 0), (9, 0)), ((10, 0), None)])
def test_a_gpu_gets_the_code_that_it_can_run_or_none(cc, loaded, monkeypatch):
    seen = mock_gpu(cc, monkeypatch)
    if loaded:
        plan = nas.deserialize(first_blob("fill"))
        assert seen == [plan._variants[loaded]._strided.kernel.binary]
        return
    with pytest.raises(nas.FormatError, match=r"no code for this GPU.* 8.0 and 9.0.* has 10.0"):
        nas.deserialize(first_blob("fill"))
    assert pickle.loads((FIRST / "fill.pickle").read_bytes()).dtype == "f8"  # as a scheduler does
    assert not seen


def test_code_never_passes_between_a_tegra_and_another_gpu(monkeypatch):
    plan = algorithms.make_fill("u1", cc=[(8, 0), (8, 7)])
    for have, built in ((8, 9), (8, 0)), ((8, 7), (8, 7)):
        seen = mock_gpu(have, monkeypatch)
        nas.deserialize(nas.serialize(plan))
        assert seen == [kernel.binary for kernel in stored.kernels_in(plan._variants[built])]
    for have, built in ((8, 9), (8, 7)), ((8, 7), (8, 0)):
        mock_gpu(have, monkeypatch)
        with pytest.raises(nas.FormatError, match="no code for this GPU"):
            nas.deserialize(nas.serialize(plan, cc=built))


def with_shared_arrays(static, dynamic):
    def kernel(a):
        small, large = nas.shared.array(1024, uint8), nas.shared.array(static, uint8)
        extra = nas.shared.dynamic(dynamic, uint8)
        small[a[0]] = large[a[1]] = extra[a[2]] = 1
        a[0] = small[a[3]] + large[a[4]] + extra[a[5]]

    return nas.compile(kernel, "void(int64[::1])", cc=(8, 0))


@full
@pytest.mark.parametrize(
    ("make", "needed"),
    [
        (lambda: algorithms.make_radix_sort("f4", cc=(8, 0)), "131,072"),
        (lambda: algorithms.make_histogram_even("u2", 30_000, (0, 30_000), cc=(8, 0)), "120,004"),
        (lambda: with_shared_arrays(97 * 1024, 1040), "101,392"),
        (lambda: with_shared_arrays(97 * 1024, 1024), None),
    ],
    ids=["radix_sort", "histogram", "kernel", "kernel at the limit"],
)
def test_older_code_is_taken_only_if_its_shared_memory_fits(make, needed, monkeypatch):
    blob = nas.serialize(make(), emulator=False)
    seen = mock_gpu((8, 6), monkeypatch)
    problem = rf"has 8.6, with 101,376 bytes .* 8.0 needs {needed}. Make it with cc=\(8, 6\)"
    with pytest.raises(nas.FormatError, match=problem) if needed else contextlib.nullcontext():
        nas.deserialize(blob)
    assert bool(seen) == (needed is None)


def test_code_from_a_toolkit_past_the_drivers_is_refused(monkeypatch):
    monkeypatch.setattr(functions, "driver_version", lambda: (12, 9))
    with pytest.raises(nas.FormatError, match=r"built with CUDA 13, and its driver .* CUDA 12"):
        functions.LoadedFunction(stored.load(first_blob("fill"))._strided.kernel, 0)


def test_the_emulators_code_can_be_left_out():
    whole = first_blob("fill")
    with nas.emulate():
        lean = nas.serialize(nas.deserialize(whole), emulator=False)
        assert len(lean) < len(whole)
        with pytest.raises(nas.EmulationError, match="no code for the emulator"):
            nas.deserialize(lean)(np.zeros(3), 1.5)


@launches
def test_a_plan_that_holds_an_address_is_refused():
    table = cuda.to_device(np.arange(4.0))
    plan = algorithms.make_transform(lambda i: table[i], "i8")
    for store in nas.serialize, pickle.dumps:
        with pytest.raises(TypeError, match="captures a device array"):
            store(plan)


def test_what_is_no_plan_and_no_blob_is_refused():
    with pytest.raises(TypeError, match="takes a plan, a jit kernel or a Compiled, not <function"):
        nas.serialize(algorithms.reduce)
    with pytest.raises(TypeError, match="a blob is contiguous bytes, not a str"):
        nas.deserialize("plan.blob")
