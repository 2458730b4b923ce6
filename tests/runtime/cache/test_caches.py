"""What makes two operators one, and the kernels that are kept in memory and on disk."""

import math
import os
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numba import cuda, int64

from numba_addrspace.algorithms._plan.plans import remembered
from numba_addrspace.compiler import offline
from numba_addrspace.runtime.cache import disk, recipes
from numba_addrspace.runtime.cache.freezing import freeze
from numba_addrspace.runtime.cache.recent import Recent
from numba_addrspace.runtime.stored import Stored
from tests.support import python
from tests.tiers import full

SCALE = 2


def closing_over(value):
    return lambda x: x * value


def module_with(value):
    module = types.ModuleType("wave")  # which is also the name of a standard one
    module.scale, module.__file__ = value, "wave.py"
    return lambda x: x * module.scale


def calling(value):
    helper = cuda.jit(closing_over(value))
    return lambda x: helper(x)


def by_default(value):
    return lambda x, scale=value: x * scale


def by_global(value):
    return types.FunctionType((lambda x: x * SCALE).__code__, {"SCALE": value, "__name__": "m"})


VALUES = [1, 1.0, True, np.float32(1), 0.0, -0.0, math.nan, (1, 2), (1, 2.0), np.ones(2), np.eye(2)]


@pytest.mark.parametrize("capture", [closing_over, module_with, calling, by_default, by_global])
def test_operators_are_one_just_when_all_that_they_capture_is(capture):
    first, second = ([freeze(capture(value)) for value in VALUES] for _ in range(2))
    assert len({frozen.key for frozen in first}) == len(VALUES)
    assert [frozen.key for frozen in first] == [frozen.key for frozen in second]
    assert all(frozen.is_portable for frozen in first)


@pytest.mark.parametrize("kind", [np.ndarray, np.memmap])
def test_what_is_compiled_is_what_was_frozen(kind):
    table = np.ones(2).view(kind)
    frozen = freeze(operator := closing_over(table))
    table[0] = 5
    assert frozen.thaw().py_func(3).tolist() == [3, 3]
    assert freeze(operator).key != frozen.key


def test_code_tells_operators_apart_and_an_unknown_object_stays_off_the_disk():
    assert len({freeze(f).key for f in (lambda x: x + 1, lambda x: x + 2, lambda x: x - 1)}) == 3
    for unknown in object(), np.array(1.0, object), np.ma.array(1.0):
        assert not freeze(closing_over(unknown)).is_portable


def test_a_plan_is_not_remembered_if_its_operator_changed_while_it_was_made():
    table = np.zeros(1)

    def design(cc, op):
        table[0] = 1  # as another thread might
        return Stored()

    def plan():
        return remembered(design, (9, 0), closing_over(table))

    first = plan()
    table[0] = 0
    assert plan() is not first
    assert plan() is plan()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(disk.VARIABLE, str(tmp_path))
    monkeypatch.setattr(recipes, "_kernels", Recent(2))
    return tmp_path


@recipes.recipe
def storing(value):
    def store(out):
        out[0] = value

    return recipes.KernelSource(store, (int64[::1],), 1)


def test_a_damaged_entry_is_rebuilt_and_a_whole_one_is_not(cache, monkeypatch):
    compiles, build = [], offline.build
    monkeypatch.setattr(
        offline, "build", lambda *args, **mode: compiles.append(args) or build(*args, **mode)
    )
    first = storing((9, 0), 7)
    assert storing((9, 0), 7) is first
    assert (compiles, list(cache.iterdir())) == ([], [])  # until its code is asked for
    assert first.binary.cubin
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()

    flipped = whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:]
    for n, contents in enumerate([whole, b"", whole[:-1], flipped]):
        entry.write_bytes(contents)
        for _ in range(2):
            monkeypatch.setattr(recipes, "_kernels", Recent(2))
            assert storing((9, 0), 7).binary.parameters == first.binary.parameters
        assert len(compiles) == 1 + n
    assert storing((8, 0), 7).binary.cubin != first.binary.cubin


def test_memory_keeps_the_kernels_that_were_used_last(cache):
    one, two, *_ = [storing((9, 0), value) for value in (1, 2, 1, 3)]
    assert (storing((9, 0), 1) is one, storing((9, 0), 2) is two) == (True, False)


@full
def test_processes_race_to_fill_the_cache_and_a_later_one_compiles_nothing(cache):
    program = "import numba_addrspace.algorithms as a; print(a.make_fill('u1', cc=(9, 0)).dtype)"
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: python("-c", program), range(2)))
    no_compiler = "from numba_addrspace.compiler import offline; offline.build = None"
    results.append(python("-c", f"{no_compiler}; {program}"))
    assert [result.stdout or result.stderr for result in results] == ["uint8\n"] * 3
    assert len(list(cache.iterdir())) == 2  # one for each of its kernels


def test_a_reader_never_sees_half_of_a_write(cache):
    payloads = [bytes([n]) * 2**20 for n in range(4)]
    disk.write("key", payloads[0])

    def write_and_read(n):
        disk.write("key", payloads[n % 4])
        return disk.read("key") in payloads

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(40)))


def test_the_oldest_entries_go_and_nothing_else_does(cache, monkeypatch):
    monkeypatch.setattr(disk, "MOST_BYTES", 300)
    others = [cache / name for name in ("notes.txt", "mine.kernel", "0" * 64 + ".kernel", ".draft")]
    for age, path in zip((0, 0, 9, 0), others, strict=True):
        path.write_bytes(bytes(1000))
        os.utime(path, (age, age))
    for age, key in enumerate("abc"):
        disk.write(key, bytes(100))
        os.utime(disk._path(key), (age, age))
    assert [disk.read(key) is not None for key in "abc"] == [False, True, True]
    assert all(path.exists() for path in others)


@full
def test_what_a_killed_writer_left_is_cleared(cache):
    kill = "pathlib.Path.replace = lambda *_: os.kill(os.getpid(), 9)"
    program = f"import os, pathlib, {disk.__name__} as disk; {kill}; disk.write('a', b'')"
    assert python("-c", program).returncode == -9
    assert len(list(cache.iterdir())) == 1
    disk.write("b", b"")
    assert list(cache.iterdir()) == [disk._path("b")]


def test_a_living_writers_draft_is_not(cache, monkeypatch):
    def interrupted(draft, path):
        monkeypatch.setattr(Path, "replace", replace)
        disk.write("b", b"second")
        replace(draft, path)

    replace = Path.replace
    monkeypatch.setattr(Path, "replace", interrupted)
    disk.write("a", b"first")
    assert (disk.read("a"), disk.read("b")) == (b"first", b"second")


def test_a_cache_that_is_off_or_cannot_be_written_stops_nothing(cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv(disk.VARIABLE, str(cache / "file" / "below"))
    with pytest.warns(RuntimeWarning, match=f"cannot cache kernels .* Set {disk.VARIABLE}"):
        assert storing((9, 0), 1).binary.cubin
    monkeypatch.setenv(disk.VARIABLE, "")
    disk.write("key", b"payload")
    assert disk.read("key") is None
