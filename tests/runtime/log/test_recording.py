"""What goes into a log. tests/cli/test_repro.py replays it."""

import contextlib
import json
import multiprocessing
import os
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from numba import cuda, float32, types
from numpy.lib.stride_tricks import sliding_window_view

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.runtime.backend.emulated import Emulated
from numba_addrspace.runtime.log import entries, journal
from numba_addrspace.runtime.log.snapshots import Arguments, Snapshot
from tests.algorithms.support import Placed
from tests.support import launches, python
from tests.tiers import full


@pytest.fixture
def path(tmp_path):
    return tmp_path / "launches.jsonl"


def logged(path, kind=entries.Launch):
    return [entry for entry in entries.read(path) if isinstance(entry, kind)]


def adding(amount):
    @nas.jit
    def add(out, x):
        out[0] = x[0] + amount

    return add


add = adding(1)


@launches
def test_a_launch_has_its_configuration_layouts_and_aliasing(path, backend):
    x = cuda.to_device(np.zeros(100))
    with nas.record(path):
        add[(2, 3), 1, 0, 64](x[6:], Placed(np.zeros((9, 2))[::-2, 1]))
        algorithms.copy(x[50:60], x[1:41:4])
        algorithms.transform(abs, x[2:9], out=x[2:9])
    add[1, 1](x, x)

    kernel, apart, in_place = logged(path)
    assert kernel.configuration == ((2, 3, 1), (1, 1, 1), 64)
    assert [(a.name, *a.array[1:7]) for a in kernel.arguments] == [
        ("out", "f8", (94,), (8,), 16, 0, 0),
        ("x", "f8", (5,), (-32,), 8, 1, 128),
    ]
    assert kernel.buffers == ((752, 48, None), (136, 8, None))
    assert [a.array.buffer for a in apart.keywords] == [0, 1]
    assert [a.array.buffer for a in in_place.arguments + in_place.keywords] == [0, 0]
    assert ("NVIDIA" in kernel.gpu.name) == (backend == "gpu")
    assert dict(logged(path, entries.Recording)[0].versions)["numpy"] == np.__version__
    assert str(x.device_ctypes_pointer.value) not in path.read_text()
    assert {json.loads(line)["version"] for line in path.read_text().splitlines()} == {1}


@launches
def test_ids_go_by_neither_name_nor_address(path):
    memory, twin = cuda.to_device(np.zeros(4)), adding(2)
    with nas.record(path):
        for kernel in add, twin, add:
            kernel[1, 1](memory, memory[:])  # a new array each time, at the same address
    found = logged(path)
    assert found[0].code == found[2].code != found[1].code
    assert [code.name for code in logged(path, entries.Code)] == ["adding.<locals>.add"] * 2
    ids = [[argument.array.id for argument in launch.arguments] for launch in found]
    assert ids == [["0-0", "0-1"], ["0-0", "0-2"], ["0-0", "0-3"]]


@launches
def test_a_call_that_a_plan_has_seen_is_logged_too(path):
    fill, x = algorithms.make_fill("f8"), cuda.device_array(4)
    for _ in range(3):
        fill(x, np.nan)
    with nas.record(path):
        fill(x, np.nan)
    assert logged(path)[0].keywords[1].scalar == ("f8", "nan")


@launches
def test_data_that_cannot_be_read_is_left_out_with_a_warning(path, monkeypatch):
    x = cuda.to_device(np.zeros(4))
    with nas.record(path, data=True):
        add[1, 1](x, x)
        with pytest.warns(RuntimeWarning, match="part of a graph"), nas.Context(backend="graph"):
            add[1, 1](x, x)
        monkeypatch.setattr(entries, "MOST_DATA_BYTES", 31)
        with pytest.warns(RuntimeWarning, match="span 32 bytes, and the limit is 31"):
            add[1, 1](x, x)
    assert [launch.buffers[0].data is None for launch in logged(path)] == [False, True, True]
    assert x.copy_to_host()[0] == 3


ROW = np.dtype([("a", "i2"), ("b", "i2"), ("c", [("x", "u1"), ("y", "i2")], (2,))], align=True)
PARTS = {
    "a column": lambda m: [m.view("i8").reshape(-1, 3)[:, 1]],
    "a corner, reversed": lambda m: [m.view("i2").reshape(-1, 12)[5::-2, 7:2:-1].T],
    "two that interleave": lambda m: [m.view("i4")[::4], m.view("i4")[1::6]],
    "windows": lambda m: [sliding_window_view(m.view("i2")[::3], 7, writeable=True)],
    "a field": lambda m: [m.view(ROW)["b"]],
    "some fields": lambda m: [m.view(ROW)[["a", "c"]]],
}


def write_ones(array):
    for name in array.dtype.names or ():
        write_ones(array[name])
    if not array.dtype.names:
        array[...] = np.array(-1).astype(array.dtype)


@pytest.mark.parametrize("part", PARTS)
def test_data_is_the_elements_and_nothing_between_them(part):
    memory, mask = np.arange(1, 241, dtype="u1"), np.zeros(240, "u1")
    for array in PARTS[part](mask):
        write_ones(array)
    arrays = {f"x{n}": array for n, array in enumerate(PARTS[part](memory))}
    with nas.emulate():
        snapshot = Snapshot(0, Arguments(arrays, {}, {}), wants_data=True, is_in_graph=False)
    (buffer,) = snapshot.fields(lambda _: "", has_data=True)["buffers"]
    assert zlib.decompress(buffer.data).strip(b"\0") == (memory & mask).tobytes().strip(b"\0")


@launches
def test_a_device_arrays_other_columns_are_not_saved(path):
    table = cuda.to_device(np.arange(1.0, 7).reshape(3, 2))
    with nas.record(path, data=True):
        add[1, 1](table[:, 0], table[1, :])
    (buffer,) = logged(path)[0].buffers
    assert np.frombuffer(zlib.decompress(buffer.data)).tolist() == [1, 0, 3, 4, 5]


def test_a_log_is_for_its_owner_alone(path, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fchmod", refuse)
        with nas.record(path):  # so it was never open to others
            assert path.stat().st_mode & 0o777 == 0o600
        path.chmod(0o666)
        with pytest.raises(PermissionError, match="other users can open it"), nas.record(path):
            pass
    with nas.record(path):
        assert path.stat().st_mode & 0o777 == 0o600


@launches
def test_what_cannot_be_stored_still_runs_and_is_logged(path):
    x = cuda.to_device(np.zeros(1, "f4"))

    @nas.jit((types.CPointer(float32),))
    def through(pointer):
        pointer[0] = 5

    with nas.record(path):
        through[1, 1](x.device_ctypes_pointer.value)
        assert algorithms.transform(lambda i: x[i], np.zeros(1, "i8")) == 5
    assert [launch.problem.split(": ")[1][:20] for launch in logged(path)] == [
        "`pointer` is of type",
        "it captures a device",
    ]


@launches
def test_a_graph_is_logged_before_each_run_and_never_before_that(path):
    x, fill = cuda.to_device(np.zeros(4)), algorithms.make_fill("f8")
    with nas.Context(backend="graph") as earlier:
        add[1, 1](x, x)
    with nas.record(path):
        with nas.Context(backend="graph"):
            fill(x, 1)
            with pytest.raises(RuntimeError, match="cannot hold"):
                fill(np.zeros(4), 1)
            assert not logged(path)
        fill(x, 2)
        earlier.replay()
    found = [(launch.graph, launch.configuration is None) for launch in logged(path)]
    assert found == [(True, True), (False, True), (True, False)]


@launches
def test_a_kernel_has_one_id_however_often_it_is_compiled(path):
    x = cuda.to_device(np.zeros(4))
    with nas.record(path):
        for launch in add[1, 1], adding(1)[1, 1], add.forall(1, tpb=1):
            launch(x, x)
    assert len({launch.code for launch in logged(path)}) == 1


def test_ids_tell_apart_the_same_instructions_with_other_shared_memory_or_no_listing(path):
    def staging(size):
        @nas.jit("void(float32[::1])")
        def stage(x):
            tile, t = cuda.shared.array(size, float32), cuda.threadIdx.x
            tile[t] = x[t]
            cuda.syncthreads()
            x[t] = tile[t ^ 1]

        return stage

    with nas.emulate(), nas.record(path):
        large, small, x = staging(64), staging(32), np.zeros(2, "f4")
        for kernel in large, small:
            nas.deserialize(nas.serialize(kernel))[1, 2](x)
        with pytest.raises(nas.EmulationError, match="no code for the emulator"):
            nas.deserialize(nas.serialize(small, emulator=False))[1, 2](x)
    assert len({launch.code for launch in logged(path)}) == 3


@pytest.mark.parametrize("writer", ["the launch's stream", "the array's stream"])
def test_managed_memory_is_read_only_once_it_has_been_written(writer, path, monkeypatch):
    class Managed(np.ndarray):
        __cuda_ndarray__, stream = True, None

    def finish(*_):
        x[0] = 5

    x = np.zeros(1).view(Managed)
    if writer == "the array's stream":
        x.stream = mock.Mock(synchronize=finish)
    else:
        monkeypatch.setattr(Emulated, "synchronize", finish)
    with nas.emulate():
        fill = algorithms.make_fill("f8")
        with nas.record(path, data=True):
            fill(x, 1)
    assert np.frombuffer(zlib.decompress(logged(path)[0].buffers[0].data)) == 5


@pytest.mark.parametrize("length", [1, 3])
def test_a_field_called_stream_is_no_stream(length, path):
    @nas.jit
    def count(records):
        records[0].stream += 1

    records = np.rec.array(np.ones(length, np.dtype([("stream", "i4")], align=True)))
    with nas.emulate(), nas.record(path, data=True):
        count[1, 1](records)
    assert (records.stream[0], logged(path)[0].problem) == (2, None)


@launches
def test_a_kernel_from_before_the_import_is_logged(path):
    kernel, x = cuda.jit(add.py_func), np.zeros(1)
    kernel[1, 1](x, x)
    del next(iter(kernel.overloads.values()))._addrspace_rebuild
    with nas.record(path):
        kernel[1, 1](x, np.ones(1))
    assert (x[0], logged(path)[0].problem) == (2, None)


def launch_some(count=20):
    with nas.emulate():
        for _ in range(count):
            add[1, 1](np.zeros(1), np.random.default_rng(0).random(20_000))


def launch_some_into(path):
    with nas.record(path, data=True):
        launch_some()


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_threads_and_processes_record_at_once(path):
    if cuda.is_available():
        pytest.skip("a process that has started CUDA cannot fork")
    launch_some(1)
    with nas.record(path, data=True):
        launch_some(1)
        fork = multiprocessing.get_context("fork")
        children = [
            fork.Process(target=launch_some),
            fork.Process(target=launch_some_into, args=[path]),
        ]
        for child in children:
            child.start()
        with ThreadPoolExecutor(3) as pool:
            jobs = pool.submit(launch_some), pool.submit(launch_some_into, path)
            [job.result() for job in jobs]
        for child in children:
            child.join()
    found = logged(path)
    assert len(found) == 81
    assert len({argument.array.id for launch in found for argument in launch.arguments}) == 162
    assert {launch.recording for launch in found} == {r.id for r in logged(path, entries.Recording)}


def test_a_launch_is_kept_if_one_of_two_recordings_of_a_file_ends_as_it_is_logged(
    path, monkeypatch
):
    def end_the_other(*args):
        other.submit(recording.close).result()
        return Snapshot(*args)

    with nas.record(path), ThreadPoolExecutor(1) as other, ThreadPoolExecutor(1) as pool:
        recording = contextlib.ExitStack()
        other.submit(recording.enter_context, nas.record(path, data=True)).result()
        monkeypatch.setattr(journal, "Snapshot", end_the_other)
        pool.submit(launch_some, 1).result()
    (launch,) = logged(path)
    assert launch.buffers[0].data is None


def test_a_launch_is_kept_if_its_file_changes_hands_as_it_is_logged(path, monkeypatch):
    def hand_over(*args):
        second.submit(later.enter_context, nas.record(path)).result()
        first.submit(earlier.close).result()
        return Snapshot(*args)

    earlier, later = contextlib.ExitStack(), contextlib.ExitStack()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(earlier.enter_context, nas.record(path)).result()
        monkeypatch.setattr(journal, "Snapshot", hand_over)
        launch_some(1)
        second.submit(later.close).result()
    assert len(logged(path)) == 1


def test_a_thread_stays_with_a_recording_while_another_of_its_file_comes_and_goes(path):
    with nas.record(path), ThreadPoolExecutor(1) as pool:
        pool.submit(launch_some, 1).result()
        with nas.record(path):
            pool.submit(launch_some, 1).result()
    assert [launch.recording for launch in logged(path)] == [0, 0]


def test_a_thread_with_a_log_of_its_own_writes_to_no_other(path):
    own = path.with_name("own.jsonl")
    with nas.record(path), ThreadPoolExecutor(1) as pool:
        pool.submit(launch_some_into, own).result()
        pool.submit(launch_some, 1).result()
    assert (len(logged(own)), len(logged(path))) == (20, 1)
    assert logged(path)[0].buffers[0].data is None


def test_a_cut_off_line_is_passed_over_and_the_log_goes_on(path):
    with nas.record(path):
        launch_some(2)
    os.truncate(path, path.stat().st_size - 20)
    with pytest.warns(RuntimeWarning, match="line 4 of the log is cut off"):
        assert len(logged(path)) == 1
    with nas.record(path):
        launch_some(1)
    with pytest.warns(RuntimeWarning, match="line 4 of the log is cut off"):
        assert len(logged(path)) == 2


def test_a_log_can_be_read_while_a_line_is_being_written(path):
    with nas.record(path):
        launch_some(1)
    whole = path.read_bytes()
    path.write_bytes(whole[:-20])
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda *_: path.write_bytes(whole)
        assert logged(path) == []
    assert len(logged(path)) == 1


def test_another_file_is_never_written_to(path):
    for text in "notes\n", "\nnotes", '{"version": "1.0", "name": "a package"}\n':
        path.write_text(text)
        path.chmod(0o644)
        with pytest.raises(nas.FormatError, match="something other than a log"), nas.record(path):
            pass
        assert (path.read_text(), path.stat().st_mode & 0o777) == (text, 0o644)
    with pytest.raises(FileNotFoundError), nas.record(path.parent / "no" / "log"):
        pass
    assert not journal.logs


@full
def test_with_no_log_nothing_is_hooked():
    program = (
        "from numba_addrspace import _numba; print(hasattr(_numba.Kernel.launch, '__wrapped__'))"
    )
    assert python("-c", program).stdout == "False\n"


@full
def test_threads_that_begin_to_record_at_once_hook_launches_once(path):
    program = f"""if True:
        import time
        from concurrent.futures import ThreadPoolExecutor
        import numba_addrspace as nas
        from numba_addrspace._numba import seams

        def begin(_):
            with nas.record({str(path)!r}):
                pass

        wrap = seams.call_kernel._wrap
        seams.call_kernel._wrap = lambda *args: time.sleep(0.2) or print("hooked") or wrap(*args)
        list(ThreadPoolExecutor(4).map(begin, range(4)))
    """
    assert python("-c", program).stdout == "hooked\n"
