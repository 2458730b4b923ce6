"""`run --emulate`, and `run -m`."""

import os
import textwrap

import pytest

from numba_addrspace.cli import main
from tests.support import ROOT, python
from tests.tiers import full

KERNELS = """
    import numpy as np
    from numba import cuda

    @cuda.jit
    def double(a):
        a[cuda.grid(1)] *= 2

    def work(n=1):
        a = cuda.to_device(np.full(2, n))
        double[1, 2](a)
        return f"{cuda.get_current_device().name} {a[1]}"

    def post():
        import numba_addrspace as nas

        @nas.jit
        def fail(a):
            raise ValueError("nobody waited")

        fail[1, 1](cuda.device_array(1))
"""


@pytest.fixture
def run(tmp_path):
    """Write `script.py`, with `kernels.py` beside it, and run the command there."""

    def run(script, *arguments, **environment):
        (tmp_path / "kernels.py").write_text(textwrap.dedent(KERNELS))
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        arguments = arguments or ("--emulate", "script.py")
        return python("-m", "numba_addrspace", "run", *arguments, cwd=tmp_path, **environment)

    return run


def test_every_thread_is_emulated_and_the_status_is_the_programs(run):
    script = """
        import sys, threading, _thread, queue
        from concurrent.futures import ThreadPoolExecutor
        import numba_addrspace as nas
        from kernels import post, work
        from numba_addrspace.compiler import mode

        print(work(), mode._installed.typed, sys.argv[1:])
        print(*ThreadPoolExecutor(2).map(work, [2, 3]))
        results = queue.Queue()
        _thread.start_new_thread(lambda: results.put(work(4)), ())
        print(results.get(timeout=100))
        with nas.emulate(checks=False):
            print(work(5))

        def outlive():
            threading.main_thread().join()
            post()

        threading.Thread(target=outlive).start()
        sys.exit(7)
    """
    result = run(script, "--emulate", "script.py", "-m", "--seed")
    lines = result.stdout.replace("Emulated H100 ", "").splitlines()
    assert lines == ["2 False ['-m', '--seed']", "4 6", "8", "10"], result.stderr
    assert result.returncode == 7
    assert result.stderr.count("KernelError") == result.stderr.count("nobody waited") == 1


@pytest.mark.parametrize(
    "method", ["fork", pytest.param("spawn", marks=full), pytest.param("forkserver", marks=full)]
)
def test_multiprocessing(run, method):
    script = f"""
        import multiprocessing
        from kernels import post, work

        def child():
            print(work(2))
            post()

        if __name__ == "__main__":
            post()
            process = multiprocessing.get_context({method!r}).Process(target=child)
            process.start()
            process.join()
    """
    result = run(script)
    assert (result.stdout, result.returncode) == ("Emulated H100 4\n", 0), result.stderr
    assert result.stderr.count("nobody waited") == 2


@full
def test_a_subprocess_gets_the_options_and_its_own_sitecustomize(run, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("MINE = True")
    script = """
        import subprocess, sys

        light = "import sys, sitecustomize; print(sitecustomize.MINE, 'numba' in sys.modules)"
        heavy = '''if True:
            import numba_addrspace, kernels
            from numba_addrspace.compiler import mode
            kernels.double[1, 3](kernels.np.ones(2))
            print(kernels.work(), mode._installed.typed)
        '''
        for program in light, heavy:
            subprocess.run([sys.executable, "-c", program], check=True)
    """
    options = "--emulate", "--typed", "--checks", "none", "--seed", "3", "script.py"
    result = run(script, *options, PYTHONPATH=f"{site}{os.pathsep}{ROOT}")
    assert result.stdout == "True False\nEmulated H100 2 True\n", result.stderr


@full
def test_pytest_and_its_workers(run):
    script = """
        import numpy as np, kernels

        def test_right():
            assert kernels.work() == "Emulated H100 2"

        def test_overrun():
            kernels.double[1, 3](np.ones(2))
    """
    result = run(script, "--emulate", "-m", "pytest", "-n", "1", "script.py")
    assert "1 failed, 1 passed" in result.stdout, result.stderr
    assert "EmulationError" in result.stdout
    assert result.returncode == 1


@full
@pytest.mark.parametrize(
    ("options", "kind"), [("--skip-checks=race", "bounds"), ("--skip-checks=bounds,race", "steps")]
)
def test_the_choice_of_checks(run, options, kind):
    script = """
        import numpy as np
        from numba import cuda

        @cuda.jit
        def kernel(a):
            a[1] = 1
            for i in range(10_000):
                a[0] += 1

        try:
            kernel[1, 1](np.zeros(1))
        except RuntimeError as error:
            print(error.kind)
    """
    result = run(script, "--emulate", options, "--max-steps=100", "script.py")
    assert result.stdout == f"{kind}\n", result.stderr


@full
def test_cupy_and_pytorch_are_told_that_they_are_not_emulated(run, tmp_path):
    (tmp_path / "cupy.py").write_text("")
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").write_text("from . import cuda")
    (tmp_path / "torch" / "cuda.py").write_text(
        "def is_available(): return True\ndef _lazy_init(): pass\ndef init(): _lazy_init()"
    )
    script = """
        import torch

        print(torch.cuda.is_available())
        for ask in (lambda: __import__("cupy")), torch.cuda.init:
            try:
                ask()
            except (ImportError, RuntimeError) as error:
                print(str(error).partition(",")[0])
    """
    result = run(script)
    assert result.stdout.splitlines() == [
        "False",
        "CuPy needs a real GPU",
        "PyTorch's device 'cuda' needs a real GPU",
    ], result.stderr


def test_a_module_runs_typed_with_no_emulator(run):
    script = """
        import sys
        from numba_addrspace.compiler import mode
        from numba_addrspace.compiler.dispatch.launches import is_emulating

        print(__name__, sys.argv[0] == __file__, sys.argv[1:], end=" ")
        print(mode._installed.typed, is_emulating())
    """
    result = run(script, "-m", "script", "-h")
    assert result.stdout == "__main__ True ['-h'] True False\n", result.stderr


@full
@pytest.mark.parametrize(
    ("module", "problem"),
    [
        ("missing.part", "there is no module named 'missing'"),
        ("script.part", "'script' is not a package"),
        ("email", "it has no __main__ module"),
    ],
)
def test_a_module_that_cannot_run(run, module, problem):
    result = run("", "-m", module)
    assert result.stderr == f"numba-addrspace: cannot run {module!r}: {problem}\n"
    assert result.returncode == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--seed 0", "--seed needs --emulate"),
        ("--skip-checks race", "--skip-checks needs --emulate"),
        ("--emulate --no-specialize", "with --emulate, --no-specialize needs --typed"),
        ("--emulate --checks race,rice", "'rice' is none of the checks: space, bounds"),
        ("--emulate --max-steps 0", "max_steps must be a positive integer"),
    ],
)
def test_options_are_refused_in_one_line(options, message, capsys):
    assert main(["run", *options.split(), __file__]) == 2
    assert capsys.readouterr().err.startswith(f"numba-addrspace: {message}")
