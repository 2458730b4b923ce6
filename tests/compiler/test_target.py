"""GPUs that are too old for us, or too new for the toolkit."""

from types import SimpleNamespace

import numpy as np
import pytest
from numba import cuda, float32

import numba_addrspace as nas
from numba_addrspace import algorithms, cli
from numba_addrspace.compiler import target
from numba_addrspace.compiler.dispatch.launches import is_emulating
from tests.tiers import covering

TOO_OLD = r"^numba_addrspace needs compute capability 7\.5 or newer, and {} 7\.0$"


@pytest.fixture
def beside(monkeypatch):
    """Pretend that the machine has a GPU of some compute capability."""

    def install(cc):
        gpu, stock = SimpleNamespace(compute_capability=cc), cuda.get_current_device
        monkeypatch.setattr(target, "has_gpu", lambda: True)
        monkeypatch.setattr(cuda, "is_available", lambda: True)
        monkeypatch.setattr(cuda, "get_current_device", lambda: stock() if is_emulating() else gpu)

    return install


def double(a):
    tile = nas.shared.array(20_000, float32)  # more than an unknown GPU is taken to have
    tile[cuda.threadIdx.x] = a[cuda.threadIdx.x]
    a[cuda.threadIdx.x] += tile[cuda.threadIdx.x]


@covering(most=1)
@pytest.mark.parametrize(
    ("cc", "emulated"), [((99, 0), (9, 0)), ((9, 5), (9, 0)), ((7, 0), (9, 0)), ((8, 6), (8, 6))]
)
def test_the_emulator_works_beside_any_gpu(beside, cc, emulated):
    beside(cc)
    eager, a = nas.jit("void(float32[::1])")(double) if cc != emulated else double, np.ones(4, "f4")
    with nas.emulate():
        assert cuda.get_current_device().compute_capability == emulated
        nas.jit(double)[1, 4](a)
        nas.jit(eager)[1, 4](a)
        assert algorithms.reduce(a) == 16


def test_a_toolkit_that_knows_an_older_gpu_changes_nothing(beside, monkeypatch):
    monkeypatch.setattr(target, "supported_ccs", lambda: [(7, 0), (7, 5), (9, 0)])
    assert target.architectures() == [(7, 5), (9, 0)]
    beside((7, 0))
    with nas.emulate():
        assert target.current() == (9, 0)


def test_the_emulator_needs_no_toolkit_to_follow_the_gpu(beside, monkeypatch):
    def missing():
        raise RuntimeError("no NVRTC")

    monkeypatch.setattr(target, "supported_ccs", missing)
    beside((8, 6))
    with nas.emulate():
        assert target.current() == (8, 6)


def test_an_older_architecture_is_refused():
    with pytest.raises(ValueError, match=TOO_OLD.format("cc is")):
        nas.compile(double, "void(float32[::1])", cc=(7, 0))
    with pytest.raises(ValueError, match=TOO_OLD.format("cc is")):
        algorithms.make_fill(np.int32, cc=[(9, 0), (7, 0)])


def test_an_older_gpu_is_refused(beside, capsys):
    beside((7, 0))
    attempts = [
        lambda: nas.compile(double, "void(float32[::1])"),
        lambda: nas.jit(double).compile((float32[::1],)),
        lambda: nas.jit("void(float32[::1])")(double)[1, 1](np.ones(1, "f4")),
        lambda: algorithms.make_fill(np.int32),
    ]
    for attempt in attempts:
        with pytest.raises(RuntimeError, match=TOO_OLD.format("this GPU has")):
            attempt()
    assert nas.compile(double, "void(float32[::1])", cc=(9, 0)).cubin

    assert cli.main(["report", f"{__file__}:double"]) == 2
    assert capsys.readouterr().err.endswith("7.5 or newer, and this GPU has 7.0\n")
