import contextlib
import functools
import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import _numba
from numba_addrspace.compiler import target
from numba_addrspace.runtime.cache import disk
from tests.batches import Batch
from tests.tiers import mark_all_but_a_cover
from tests.turns import turn

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=300
)
settings.load_profile("seeded")

# The workers share a GPU, and JAX would take three quarters of its memory until one of them exits.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the marks
def pytest_collection_modifyitems(items):
    mark_all_but_a_cover(items)


def pytest_collection_finish():
    """A compile makes objects by the million, and few of them are garbage before it ends."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_runtest_logfinish():
    """Numba keeps all that it has compiled, and each later collection would take seconds."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True, tryfirst=True)  # first, so that the wait is outside the timeout
def pytest_runtest_protocol(item):
    if not (hasattr(item.config, "workerinput") and cuda.is_available()):
        return (yield)
    common = Path(item.config.option.basetemp).parent
    with turn(common, alone=item.get_closest_marker("alone") is not None):
        return (yield)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not cuda.is_available():
        pytest.skip("needs an NVIDIA GPU and its driver")


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(request, tmp_path_factory):
    """Give the run a disk cache of its own, which its workers share."""
    own, is_worker = tmp_path_factory.getbasetemp(), hasattr(request.config, "workerinput")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(disk.VARIABLE, str((own.parent if is_worker else own) / "kernels"))
        yield


@pytest.fixture(autouse=True)
def settled_configuration():
    """Once a NUMBA_ variable has changed, ours too, a compile would undo a test's own settings."""
    cuda.config.reload_config()


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    with nas.emulate() if request.param == "emulator" else contextlib.nullcontext():
        yield request.param


@pytest.fixture(scope="module")
def batch():
    yield (batch := Batch())
    batch.check()


@pytest.fixture
def expect_spaces(batch, request):
    """`expect_spaces(code, has=..., lacks=...)`, which is checked after the module's last test."""
    return functools.partial(batch.expect, request.node.name)


@pytest.fixture
def installed():
    nas.install()
    yield
    nas.uninstall()


@pytest.fixture
def dispatch(monkeypatch):
    """Let dispatchers compile, link and cache where there is no GPU to load the result on."""
    if target.has_gpu():
        yield
        return
    monkeypatch.setattr(_numba.Kernel, "bind", lambda kernel: kernel.library.get_cubin())
    with target.targeting((9, 0)):
        yield


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")
