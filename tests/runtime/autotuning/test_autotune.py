"""`nas.autotune`. With no GPU, its search runs in the emulator against a made-up clock."""

import contextlib
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from numba_addrspace.compiler.dispatch.launches import is_emulating
from numba_addrspace.runtime.autotuning import race, rehearsals, tuner
from numba_addrspace.runtime.backend import emulation
from numba_addrspace.runtime.cache import disk
from tests.support import launches
from tests.tiers import full


@pytest.fixture
def timed(backend, monkeypatch, tmp_path):
    """Have the tuner search. The emulator's launches take a microsecond for each block."""
    monkeypatch.setenv(disk.VARIABLE, str(tmp_path))
    if not is_emulating():
        return
    blocks, launch = [], emulation().Emulated.launch

    def counted(device, kernel, shape, *rest):
        blocks.append(shape[0])
        launch(device, kernel, shape, *rest)

    @contextlib.contextmanager
    def stopwatch(device, stream, count):
        yield [contextlib.nullcontext()] * count, (times := [])
        times += map(float, blocks[-count:])

    monkeypatch.setattr(emulation().Emulated, "launch", counted)
    monkeypatch.setattr(rehearsals, "stopwatch", stopwatch)
    monkeypatch.setattr(tuner, "launches", SimpleNamespace(is_emulating=lambda: False))
    monkeypatch.setattr(tuner, "_gpus_differ", lambda: False)


def add_one(a, each: nas.constexpr, by=1):
    start = cuda.grid(1) * each
    for i in range(start, min(start + each, len(a))):
        a[i] += by


def blocks_for(a):
    return lambda each: -(-len(a) // (32 * each))


def tuned_add_one():
    return nas.autotune(each=[1, 4])(nas.jit(add_one))


def test_the_emulator_takes_the_first_that_can_be_launched():
    @nas.autotune(n=[10**6, 4, 8], threads=[2048, 2, 3])
    @nas.jit
    def kernel(n: nas.constexpr, out):
        out[0], out[1] = len(cuda.shared.array(n, float32)), cuda.blockDim.x

    with nas.emulate():
        for _ in range(3):
            kernel[1, lambda threads: threads](out := np.zeros(2))
            assert list(out) == [4, 2]
    (choice,) = kernel.choices
    assert choice.best == {"n": 4, "threads": 2}
    assert [trial.problem is None for trial in choice.trials[:5]] == [False] * 4 + [True]
    assert "passed over  n=4, threads=2048: cannot launch" in repr(choice)
    assert [signature[0] for signature in kernel.signatures] == [nas.constexpr(4)]
    assert "out[0], out[1]" in str(nas.report(kernel))


def test_it_takes_the_fastest_and_tunes_again_for_another_kind(timed, backend):
    kernel = tuned_add_one()
    for size, dtype, choices in (900, "f4", 1), (1000, "f4", 1), (1000, "i4", 2), (3000, "i4", 3):
        a = cuda.to_device(np.arange(size, dtype=dtype))
        kernel[blocks_for(a), 32](a, 1)
        kernel[blocks_for(a), 32](a, by=size)
        assert np.array_equal(a.copy_to_host(), np.arange(size) + 1 + size)
        assert len(kernel.choices) == choices
    for choice in kernel.choices:
        assert choice.best is min(choice.trials, key=lambda trial: trial.microseconds).values
        assert choice.best == {"each": 4} or backend == "gpu"
    assert "add_one(float32[<=1024], int) on " in repr(kernel.choices[0])


@pytest.mark.parametrize("on_device", [False, True])
def test_arguments_are_left_as_one_launch_leaves_them(timed, on_device):
    calls = cuda.to_device(np.zeros(1, np.int32))

    @nas.autotune(n=[1, 2])
    @nas.jit
    def kernel(source, pair, cursor, n: nas.constexpr):
        slot = cuda.atomic.add(cursor, 0, 1)
        if slot:
            raise ValueError("a trial has not started from the same data")
        pair[0][slot] += 5
        if source[0] != 5:
            raise ValueError("its arrays do not overlap as the arguments do")
        pair[1][1] += source[0]
        calls[0] += 1

    move = cuda.to_device if on_device else np.array
    whole, cursor = move(np.arange(8.0)), move(np.zeros(1, np.int64))
    kernel[1, 1](whole[:2], (whole[::2], whole[::-3]), cursor)
    assert all(trial.microseconds for trial in kernel.choices[0].trials)
    whole, cursor = (x.copy_to_host() if on_device else x for x in (whole, cursor))
    assert (list(whole), cursor[0], calls[0]) == ([5, 1, 2, 3, 9, 5, 6, 7], 1, 1)


def test_what_raises_is_passed_over(timed):
    @nas.autotune(n=[1, 2, 3])
    @nas.jit
    def kernel(out, n: nas.constexpr):
        if n == 2:
            raise ValueError("not two")
        out[0] += len(cuda.local.array(n - 1, float32))

    kernel[1, 1](out := np.zeros(1))
    assert out[0] == 2
    assert "not two" in kernel.choices[0].trials[1].problem


def test_it_gives_only_the_first_few_reasons(timed):
    kernel = nas.autotune(threads=range(2000, 2040))(nas.jit(lambda out: None))
    with pytest.raises(RuntimeError, match=r"threads=2007: .*\n  and 32 other reasons$"):
        kernel[1, lambda threads: threads](np.zeros(1))


def test_it_says_why_nothing_is_left(timed):
    @nas.autotune(n=[10**6, 1], threads=[2048, 4096])
    @nas.jit
    def kernel(out, n: nas.constexpr):
        out[0] = cuda.shared.array(n, float32).size

    with pytest.raises(RuntimeError, match=r"no combination of \S*kernel left") as error:
        kernel[1, lambda threads: threads](out := np.zeros(1))
    _, too_large, *too_many = str(error.value).splitlines()
    assert "n=1000000, threads=2048 and 1 more: " in too_large
    assert "n=1, threads=4096: " in too_many[1]
    assert (out[0], kernel.choices) == (0, [])
    with pytest.raises(TypeError, match=r"`a` is \[1.0\], of type list, which no kernel takes"):
        tuned_add_one()[1, 1]([1.0])


def test_choices_are_kept_on_disk_and_progress_is_shown(timed, monkeypatch, capsys):
    a = cuda.to_device(np.zeros(100))
    monkeypatch.setattr(race, "QUIET_SECONDS", 0)
    (first := tuned_add_one())[blocks_for(a), 32](a)
    shown = capsys.readouterr().err
    assert "Tuning add_one: trying 2 of 2, each=4\n" in shown
    assert "Tuned add_one(float64[<=128], int): each=" in shown

    (second := pickle.loads(pickle.dumps(first)))[blocks_for(a), 32](a)
    assert second is not first
    assert (second.choices, capsys.readouterr().err) == (first.choices, "")
    nas.autotune(each=[1, 2])(nas.jit(add_one))[blocks_for(a), 32](a)
    assert capsys.readouterr().err
    assert (a.copy_to_host() == 3).all()


def test_a_capture_uses_what_is_known(timed):
    kernel, a = tuned_add_one(), cuda.to_device(np.zeros(100))
    with pytest.raises(RuntimeError, match="warm it up first"), nas.Context(backend="graph"):
        kernel[blocks_for(a), 32](a)
    kernel[blocks_for(a), 32](a)
    with nas.Context(backend="graph"):
        kernel[blocks_for(a), 32](a)
    cuda.synchronize()
    assert (a.copy_to_host() == 2).all()


def test_with_no_room_for_copies_it_takes_the_first(timed, monkeypatch):
    def full_up(*args):
        raise MemoryError

    monkeypatch.setattr(rehearsals, "Block", full_up)
    kernel, a = tuned_add_one(), cuda.to_device(np.zeros(100))
    with pytest.warns(RuntimeWarning, match="no room for a copy"):
        kernel[blocks_for(a), 32](a)
    assert kernel.choices[0].best == {"each": 1}
    assert (a.copy_to_host() == 1).all()


def test_a_log_has_no_trials(timed, tmp_path):
    with nas.record(log := tmp_path / "log.jsonl"):
        tuned_add_one()[4, 32](np.zeros(100))
    assert log.read_text().count('"type":"launch"') == 1


@launches
def test_forall_and_a_blob():
    kernel, a = nas.autotune(each=[1], threads=[32, 64])(nas.jit(add_one)), np.zeros(100)
    kernel.forall(len(a), lambda threads: threads)(a)
    kernel.forall(0)(a)
    nas.deserialize(nas.serialize(kernel))[1, 100](a, kernel.choices[0].best["each"], 2)
    assert (a == 3).all()


@full
@pytest.mark.gpu
def test_pytorch_captures_and_compiles_it(torch, tmp_path, monkeypatch):
    monkeypatch.setenv(disk.VARIABLE, str(tmp_path))
    kernel, a = tuned_add_one(), torch.zeros(1000, device="cuda")

    def step(x):
        kernel[blocks_for(x), 32](x)
        return x * 2

    with pytest.raises(RuntimeError, match="warm it up"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        step(a)
    assert (torch.compile(step, backend="eager")(a) == 2).all()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step(a)
    graph.replay()
    assert (a == 2).all()


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ({}, "needs values to try"),
        ({"each": 4}, "takes a list of values for each, not 4"),
        ({"each": []}, "no values for each"),
        ({"each": [[1]]}, "`each` is a constant, and .* of type list"),
        ({"each": range(10**12)}, "and the limit is 1024"),
    ],
)
def test_bad_candidates(candidates, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nas.autotune(**candidates)(nas.jit(add_one))


def test_bad_uses():
    with pytest.raises(TypeError, match=r"goes above `@nas\.jit`"):
        nas.autotune(each=[1])(add_one)
    with pytest.raises(TypeError, match="is tuned already"):
        nas.autotune(by=[1])(tuned_add_one())
    a = np.zeros(4)
    with nas.emulate():
        with pytest.raises(TypeError, match=r"takes \(a, by\): leave out each"):
            tuned_add_one()[1, 1](a, 4, 1)
        with pytest.raises(TypeError, match="takes `EACH`, and autotune has only each"):
            tuned_add_one()[lambda EACH: 1, 1](a)
        with pytest.raises(TypeError, match="`eahc`, which is no parameter of add_one"):
            nas.autotune(each=[1], eahc=[2])(nas.jit(add_one))[1, 1](a)


def test_a_choice_that_another_size_cannot_launch_is_made_again(backend):
    @nas.autotune(ROWS=[48, 8])
    @nas.jit
    def kernel(out, ROWS: nas.constexpr):
        cuda.shared.array(0, float32)[0] = 1
        out[0] += 1

    for n in 600, 1000, 1000:
        kernel[1, 1, 0, lambda ROWS, n=n: ROWS * n * 8](out := np.zeros(n))
        assert out[0] == 1
    assert kernel.choices[-1].best == {"ROWS": 8}
