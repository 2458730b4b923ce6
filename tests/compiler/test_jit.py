import pickle
import textwrap

import numpy as np
import pytest
from numba import cuda, float32, int32, njit, types, void

import numba_addrspace as nas
from tests.support import launches, python, spaces
from tests.tiers import covering

VECTOR = float32[::1]
SIGNATURE = (VECTOR, int32)
STEPS = np.int32(3)


def rotate(a, steps):
    x, y = cuda.shared.array(32, float32), cuda.shared.array(32, float32)
    t = cuda.threadIdx.x
    x[t] = a[t]
    for _ in range(steps):
        cuda.syncthreads()
        y[t] = x[t - 1]
        x, y = y, x
    a[t] = x[t]


def is_typed(dispatcher):
    if not dispatcher.overloads:
        dispatcher.compile(SIGNATURE)
    return nas.GENERIC not in spaces(dispatcher)


def check_launch(configured):
    a = np.arange(32, dtype=np.float32)
    configured(a, STEPS)
    np.testing.assert_array_equal(a, np.roll(np.arange(32), 3))


FORMS = {
    "bare": lambda: nas.jit(rotate),
    "called": lambda: nas.jit()(rotate),
    "options": lambda: nas.jit(lineinfo=True, fastmath=True, max_registers=32, lto=False)(rotate),
    "positional": lambda: nas.jit(rotate, False, "never"),
    "tuple": lambda: nas.jit(SIGNATURE)(rotate),
    "signature": lambda: nas.jit(void(*SIGNATURE))(rotate),
    "string": lambda: nas.jit("void(float32[::1], int32)", launch_bounds=32)(rotate),
    "list": lambda: nas.jit([SIGNATURE])(rotate),
    "typed-list": lambda: nas.jit([(nas.GLOBAL(VECTOR), int32)])(rotate),
    "dispatcher": lambda: nas.jit(cuda.jit(rotate)),
    "njit": lambda: nas.jit(njit(rotate)),
    "eager-dispatcher": lambda: nas.jit(cuda.jit(SIGNATURE)(rotate)),
    "pickled": lambda: pickle.loads(pickle.dumps(nas.jit(rotate))),
}


@covering(most=4)
@pytest.mark.usefixtures("dispatch")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_typed(form):
    assert is_typed(FORMS[form]())


@launches
@pytest.mark.parametrize("form", FORMS)
def test_every_form_launches(form):
    check_launch(FORMS[form]()[1, 32])


@pytest.mark.usefixtures("dispatch")
def test_a_dispatcher_gives_its_options_and_stays_stock():
    stock = cuda.jit(SIGNATURE, fastmath=True)(rotate)
    typed = nas.jit(stock, lineinfo=True)
    assert typed.specialized
    assert typed.targetoptions["fastmath"]
    assert typed.targetoptions["lineinfo"]
    assert not is_typed(stock)


@pytest.mark.usefixtures("dispatch")
def test_launches_see_stock_types():
    kernel = nas.jit(SIGNATURE)(rotate)
    assert kernel.signatures == [SIGNATURE]
    assert kernel.overloads[SIGNATURE].argument_types == SIGNATURE


def test_the_parameter_list_is_the_stock_one():
    def parameters(typed):
        entry = nas.compile(rotate, SIGNATURE, typed=typed).ptx.split(".entry")[1].split(")")[0]
        return [line.split()[1] for line in entry.splitlines() if ".param" in line]

    assert parameters(True) == parameters(False) != []


@pytest.mark.usefixtures("dispatch")
def test_specialize_and_launch_configuration_variants_are_typed():
    kernel = nas.jit(rotate)
    assert is_typed(kernel.specialize(np.zeros(32, np.float32), STEPS))
    assert is_typed(kernel._get_launch_config_specialization(((1, 1, 1), (32, 1, 1), 0)))


@launches
def test_forall():
    kernel = nas.jit(rotate)
    check_launch(kernel.forall(32, tpb=32))
    assert [is_typed(specialized) for specialized in kernel.specializations.values()] == [True]


def through_a_pointer(pointer, a):
    pointer[0] = a[1]


@pytest.mark.usefixtures("dispatch")
def test_a_signature_with_a_pointer():
    assert spaces(nas.jit((types.CPointer(float32), VECTOR))(through_a_pointer)) == {nas.GLOBAL}


@launches
def test_a_launch_with_a_pointer():
    a = cuda.to_device(np.float32([1, 2]))
    kernel = nas.jit((types.CPointer(float32), VECTOR))(through_a_pointer)
    kernel[1, 1](a.__cuda_array_interface__["data"][0], a)
    assert list(a.copy_to_host()) == [2, 2]


SOURCE = 'extern "C" __device__ float twice(float x) { return 2 * x; }'
twice = cuda.declare_device("twice", float32(float32), abi="c")


def doubles(a):
    a[0] = twice(a[0])


@pytest.mark.usefixtures("dispatch")
@pytest.mark.parametrize("lto", [True, False])
def test_link(lto):
    kernel = nas.jit((VECTOR,), link=[cuda.CUSource(SOURCE)], lto=lto)(doubles)
    assert nas.GLOBAL in spaces(kernel)
    if cuda.is_available():
        a = np.float32([21])
        kernel[1, 1](a)
        assert a[0] == 42


@launches
def test_a_debug_build_raises():
    @nas.jit(debug=True, opt=False)
    def kernel(a):
        if a[0]:
            raise ValueError("not zero")

    with pytest.raises(ValueError, match="not zero"):
        kernel[1, 1](np.ones(1))


@pytest.mark.usefixtures("dispatch")
def test_the_disk_cache_keeps_stock_and_typed_apart(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CACHE_DIR", str(tmp_path))
    for hits in (0, 1):
        for jit in (cuda.jit, nas.jit):
            kernel = jit(rotate, cache=True)
            assert is_typed(kernel) == (jit is nas.jit)
            assert sum(kernel.stats.cache_hits.values()) == hits

    nas.install()
    try:
        assert is_typed(cuda.jit(rotate, cache=True))
    finally:
        nas.uninstall()


def allocates(a):
    a[0] = nas.shared.array(32, float32)[0]


def hits_of(jit):
    return sum(jit((float32[::1],), cache=True)(allocates).stats.cache_hits.values())


@pytest.mark.parametrize("jit", [nas.jit, cuda.jit], ids=["typed", "plain"])
def test_what_other_source_has_cached_is_not_loaded(jit, dispatch, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CACHE_DIR", str(tmp_path))
    for digest, hits in ("older", 0), ("newer", 0), ("newer", 1):
        monkeypatch.setattr("numba_addrspace._numba.kernel.source_digest", lambda d=digest: d)
        assert hits_of(jit) == hits


def test_an_entry_that_names_a_module_of_0_1_0_is_a_miss(dispatch, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.cuda.core.config.CACHE_DIR", str(tmp_path))
    assert hits_of(cuda.jit) == 0
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(b"cnumba_addrspace.compiler.typed_kernel\nNeeds\n.")
    assert [hits_of(cuda.jit) for _ in range(2)] == [0, 1]


@pytest.mark.gpu
def test_another_process_loads_from_the_cache_and_from_a_pickle(tmp_path):
    (tmp_path / "kernel.pickle").write_bytes(pickle.dumps(nas.jit(rotate)))
    program = f"""
        import pickle, pathlib
        kernel = pickle.loads(pathlib.Path({str(tmp_path / "kernel.pickle")!r}).read_bytes())
        kernel.enable_caching()

        from tests.compiler.test_jit import check_launch, is_typed
        check_launch(kernel[1, 32])
        print(is_typed(kernel), sum(kernel.stats.cache_hits.values()))
    """
    runs = [python("-c", textwrap.dedent(program), NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert [run.stdout for run in runs] == ["True 0\n", "True 1\n"], runs[0].stderr


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nas.jit(fast_math=True), "has no option 'fast_math'; it takes cache, cluster"),
        (lambda: nas.jit(rotate, True, device=True), "each only once"),
        (lambda: nas.jit(42), "expected a Python function or a cuda.jit dispatcher, not 42"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(TypeError, match=message):
        call()
