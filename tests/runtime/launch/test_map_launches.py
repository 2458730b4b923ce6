"""Tensor maps as arguments: through binders, plans, graphs, blobs, caches and the tuner."""

import pickle

import numpy as np
import pytest
from numba import cuda, float32, int32, types

import numba_addrspace as nas
from numba_addrspace.compiler import target
from numba_addrspace.runtime.abi.tensor_maps import is_mappable
from numba_addrspace.runtime.cache.recipes import KernelSource, recipe
from numba_addrspace.runtime.format import container
from tests.algorithms.support import assert_same, fetched
from tests.cli.test_repro import replay
from tests.runtime.autotuning.test_autotune import timed  # noqa: F401
from tests.runtime.launch.tiny_plans import WARM, bound
from tests.support import BUILDS, launches, sass_of
from tests.tiers import covering, full

BOX = ROWS, COLUMNS = 8, 32
MAP, F4 = nas.TensorMap[float32, BOX], np.dtype("f4")


@pytest.fixture(autouse=True)
def has_tma():
    if target.usable() < (9, 0):
        pytest.skip("needs TMA")


def copy_boxes(dst, src):
    """Each block has one thread, and copies a band of rows."""
    tile, landed = nas.shared.tile(BOX, float32), nas.shared.barriers(1, 1)
    for n in range((src.shape[1] + COLUMNS - 1) // COLUMNS):
        corner = cuda.blockIdx.x * ROWS, n * COLUMNS
        landed[0].arrive(tile.nbytes)
        nas.tma.load(tile, src, corner, landed[0])
        landed[0].wait(n & 1)
        nas.tma.store(dst, corner, tile)
        nas.tma.wait()


copying = nas.jit(copy_boxes)


def copy(dst, src, kernel=copying):
    kernel[-(-src.shape[0] // ROWS), 1](nas.TensorMap(dst, BOX), nas.TensorMap(src, BOX))


def matrix(rows, columns):
    return np.arange(rows * columns, dtype=F4).reshape(rows, columns)


def on_device(*shape):
    return cuda.to_device(np.zeros(shape, F4)), cuda.to_device(matrix(*shape))


@launches
def test_one_binder_serves_new_maps_of_any_arrays_and_takes_none_that_tma_cannot(in_python):
    for rows, columns, used in (8, 32, 32), (8, 32, 32), (9, 36, 36), (1, 8, 8), (20, 4, 4):
        dst, src = on_device(rows, 36 + columns)
        copy(dst[:, 4 : 4 + used], src[:, 4 : 4 + used])
        expected = np.zeros(dst.shape, F4)
        expected[:, 4 : 4 + used] = matrix(*dst.shape)[:, 4 : 4 + used]
        assert_same(fetched(dst), expected)
    assert len(in_python) <= WARM
    dst, src = on_device(8, 32)
    for wrong in src[:, 1:], src[:, ::2], on_device(8, 33)[1], src[:, :0]:
        with pytest.raises(ValueError, match="`src` cannot be a tensor map"):
            copy(dst, wrong)
    with pytest.raises(TypeError, match="True or False, not 1"):
        copying[1, 1](nas.TensorMap(dst, BOX), nas.TensorMap(src, BOX, 1))
    assert "the optimiser does not take a kernel with a tensor map" in repr(copying.variants)


@launches
def test_a_numpy_array_keeps_its_padding_and_may_be_read_only_unless_it_is_stored_to():
    dst, src = np.zeros((9, 8), F4), np.broadcast_to(matrix(1, 8), (9, 8))
    copy(dst[:, :4], src[:, :3])
    assert dst.tolist() == [[0, 1, 2, 0, 0, 0, 0, 0]] * 9
    with pytest.raises(ValueError, match="`dst` is read-only, and copy_boxes may write it"):
        copy(src, dst)


@launches
def test_a_map_that_is_only_loaded_is_replayed_with_any_length_of_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with nas.record("first.jsonl", data=True):
        copy(dst := np.zeros((8, 16), F4), matrix(8, 16)[:, :13])
    assert_same(replay()["dst"], dst)


@full
@launches
def test_a_debug_build_takes_maps_and_needs_a_hint_for_what_is_read_only():
    kernel, src = nas.jit(debug=True, opt=False)(copy_boxes), np.broadcast_to(matrix(1, 8), (8, 8))
    for hinted in cuda.In(nas.TensorMap(src, BOX)), nas.TensorMap(cuda.In(src), BOX):
        kernel[1, 1](nas.TensorMap(dst := np.zeros((8, 8), F4), BOX), hinted)
        assert_same(dst, src.copy())


@full
@launches
def test_plain_boxes_of_any_rank_go_in_tuples_under_install(installed):
    @cuda.jit
    def gather(out, maps):
        line, block = (
            nas.shared.array(16, np.uint8, alignment=128),
            nas.shared.array((1, 2, 1, 2, 2), np.int64, alignment=128),
        )
        landed = nas.shared.barriers(1, 1)
        landed[0].arrive(16 + 64)
        nas.tma.load(line, maps[0], (16,), landed[0])
        nas.tma.load(block, maps[1], (1, 0, 0, 1, 2), landed[0])
        landed[0].wait(0)
        out[0], out[1], out[2] = line[3], line[4], block[0, 1, 0, 1, 1]

    line, block = np.arange(20, dtype="u1"), np.arange(48).reshape(2, 2, 1, 3, 4)
    maps = (
        nas.TensorMap(cuda.to_device(line), 16, swizzle=False),
        nas.TensorMap(cuda.to_device(block), (1, 2, 1, 2, 2), swizzle=False),
    )
    for _ in range(WARM + 1):
        gather[1, 1](out := cuda.device_array(3, np.int64), maps)
        assert fetched(out).tolist() == [19, 0, 47]


@launches
def test_a_graph_keeps_the_arrays_of_its_maps():
    dst, _ = on_device(9, 36)
    copy(dst, dst)
    with nas.Context(backend="graph"):
        copy(dst, cuda.to_device(matrix(9, 36)))
    cuda.synchronize()
    assert_same(fetched(dst), matrix(9, 36))


@launches
def test_a_blob_takes_maps(in_python):
    copy(*on_device(9, 36))
    blob = nas.serialize(copying)
    loaded = pickle.loads(pickle.dumps(nas.deserialize(blob)))
    assert container.version_of(memoryview(blob)) == 4
    del in_python[:]
    for rows in 1, 9, 17:
        dst, src = on_device(rows, 36)
        copy(dst, src, loaded)
        assert_same(fetched(dst), matrix(rows, 36))
    assert len(in_python) == WARM


@full
@launches
def test_a_kernel_from_the_disk_cache_takes_maps(monkeypatch, tmp_path):
    monkeypatch.setattr(cuda.config, "CACHE_DIR", str(tmp_path))
    for hits in 0, 1:
        dst, src = on_device(9, 36)
        copy(dst, src, kernel := nas.jit(cache=True)(copy_boxes))
        assert_same(fetched(dst), matrix(9, 36))
        assert sum(kernel.stats.cache_hits.values()) == hits


@full
def test_the_tuner_times_on_copies(timed):  # noqa: F811
    @nas.autotune(blocks=[2, 1])
    @nas.jit
    def shift_up(rows):
        tile, landed = nas.shared.tile(BOX, float32), nas.shared.barriers(1, 1)
        if cuda.blockIdx.x == 0:
            landed[0].arrive(tile.nbytes)
            nas.tma.load(tile, rows, (1, 0), landed[0])
            landed[0].wait(0)
            nas.tma.store(rows, (0, 0), tile)

    _, rows = on_device(9, 32)
    shift_up[lambda blocks: blocks, 1](nas.TensorMap(rows, BOX))
    assert_same(fetched(rows)[:8], matrix(9, 32)[1:])
    assert len(shift_up.choices) == 1


@recipe
def copying_in_clusters():
    return KernelSource(copy_boxes, (MAP, MAP), threads=1, cluster=2)


@launches
def test_a_plan_passes_views_for_maps(in_python):
    kernel = copying_in_clusters(target.usable())

    def queue(call, dst, src):
        source, result = call.reads("a1", src, F4), call.changes("a0", dst, F4)
        assert call.device.resident_clusters(kernel) > 0
        if is_mappable(source):
            between = call.scratch(F4, source.shape)
            for pair in (between, source), (result, between):
                call.launch(kernel, (source.shape[0] + 15) // 16 * 2, *pair)

    run = bound(queue)
    for shape in (9, 36), (9, 36), (17, 40), (2, 4):
        run(None, arrays := on_device(*shape))
        assert_same(fetched(arrays[0]), matrix(*shape))
    assert len(in_python) == WARM
    run(None, arrays := on_device(3, 5))
    assert not fetched(arrays[0]).any()
    with pytest.raises(ValueError, match="`dst` cannot be a tensor map"):
        run(None, (on_device(3, 5)[0], on_device(3, 4)[1]))


@nas.jit(device=True)
def store_second(pair, tile):
    nas.tma.store(pair[1][1], (0, 0), tile)


def through_a_call(first, pair):
    store_second((first, pair), nas.shared.tile(BOX, float32))


OPTIONS = BUILDS | {"lineinfo": {"lineinfo": True}, "sm_100": {"cc": (10, 0)}}


@covering(most=3)
@pytest.mark.parametrize("build", OPTIONS)
def test_a_map_is_never_copied_to_local_memory(build):
    options = {"cc": (9, 0)} | OPTIONS[build]
    if options["cc"] not in target.architectures():
        pytest.skip("needs a newer toolkit")
    code = nas.compile(through_a_call, (MAP, types.Tuple([int32, MAP])), **options)
    sass, ptx = sass_of(code), code.ptx
    assert "UTMASTG" in sass
    assert ptx.count(".param .align 64 .b8") == 2
    # A debug build has its variables on the stack, but takes the parameters' own addresses.
    assert ptx.count("cvta.param") == 2 if build == "debug" else "STL" not in sass


@pytest.mark.gpu
def test_tensors_of_pytorch_and_cupy(torch, cupy, in_python):
    kernel = nas.jit(copy_boxes)  # whose launcher no other test has made wait
    for rows in 9, 10, 11:
        dst, src = torch.zeros(rows, 36, device="cuda"), cupy.asarray(matrix(rows, 36))
        copy(dst, src, kernel)
        assert_same(dst.cpu().numpy(), matrix(rows, 36))
        assert dst._version == 1
    assert len(in_python) <= WARM
    copy(cupy.zeros_like(src), dst)
    assert dst._version == 1


@pytest.mark.gpu
def test_an_array_of_jax_is_only_loaded_from():
    src, (dst, _) = pytest.importorskip("jax.numpy").asarray(matrix(9, 36)), on_device(9, 36)
    copy(dst, src)
    assert_same(fetched(dst), matrix(9, 36))
    with pytest.raises(ValueError, match="`dst` is read-only"):
        copy(src, dst)
