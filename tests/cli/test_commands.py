import numpy as np
import pytest
from numba import cuda

from numba_addrspace.cli import demo_command, main
from tests.support import python
from tests.tiers import full


def test_demo(capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    (totals,) = [line.split()[-2:] for line in output.splitlines() if "generic accesses" in line]
    assert totals[1] == "0"
    assert "x LDS" in output
    if cuda.is_available():
        assert output.count("matches NumPy") == 2
    else:
        assert int(totals[0]) > 0


@full
def test_the_demo_emulates_where_there_is_no_gpu():
    result = python("-m", "numba_addrspace", "demo", CUDA_VISIBLE_DEVICES="")
    assert (result.returncode, result.stderr) == (0, "")
    assert "runs in the emulator" in result.stdout
    assert "@nas.jit matches NumPy" in result.stdout


@full
def test_the_demo_fails_on_a_wrong_result(monkeypatch, capsys):
    monkeypatch.setattr(demo_command, "_problem", lambda count: (np.ones((count, 256), "f4"), 2))
    assert main(["demo"]) == 1
    assert "does not match NumPy" in capsys.readouterr().out


def test_run_is_like_python_but_installed(tmp_path):
    directory = tmp_path / "é dir"
    directory.mkdir()
    (directory / "sibling.py").write_text("ANSWER = 42")
    (directory / "script.py").write_text(
        "import sys, sibling\n"
        "from numba_addrspace.compiler import mode\n"
        "print(__name__, sys.argv[1:], sibling.ANSWER, mode._installed.typed)\n"
        "sys.exit(7)\n"
    )
    result = python("-m", "numba_addrspace", "run", directory / "script.py", "--", "-h", "a b")
    assert result.stdout == "__main__ ['--', '-h', 'a b'] 42 True\n"
    assert result.returncode == 7


@pytest.mark.gpu
def test_run_types_an_unchanged_script(tmp_path):
    (tmp_path / "script.py").write_text(
        "from numba import cuda\n"
        "from tests.compiler.test_jit import check_launch, is_typed, rotate\n"
        "kernel = cuda.jit(rotate)\n"
        "check_launch(kernel[1, 32])\n"
        "print(is_typed(kernel))\n"
    )
    assert python("-m", "numba_addrspace", "run", tmp_path / "script.py").stdout == "True\n"


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["run"], "run needs a script"),
        (["run", "missing.py"], "cannot run 'missing.py': No such file or directory"),
        (["run", "."], "cannot run '.': Is a directory"),
    ],
)
def test_run_refuses_in_one_line(argv, message, capsys):
    assert main(argv) == 2
    assert capsys.readouterr().err == f"numba-addrspace: {message}\n"
