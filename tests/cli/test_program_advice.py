from tests.support import python
from tests.tiers import full

PROGRAM = """
import multiprocessing
import sys

import numpy as np
from numba import cuda


@cuda.jit
def columns(a, step):
    a[cuda.threadIdx.x * step] = 0


@cuda.jit
def scale(a):
    a[cuda.threadIdx.x] *= 0.1


def work(size):
    for step in 1, 32:
        columns[1, size, 0, 48_000](np.ones(size * 32, np.float32), step)


if __name__ == "__main__":
    scale[1, 32](np.ones(32, np.float32))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(work, [32, 64])
    print("done")
    sys.exit(int(sys.argv[1]))
"""


def run(folder, *flags, status=0):
    (script := folder / "program.py").write_text(PROGRAM)
    return python("-m", "numba_addrspace", "run", *flags, str(script), str(status))


def test_advice_comes_from_the_code_and_the_runs_of_every_process(tmp_path):
    result = run(tmp_path, "--emulate", "--advice", "--fail-on", "float64")
    assert (result.returncode, result.stdout) == (1, "done\n")
    assert result.stderr.count("program.py:11: uncoalesced") == 1
    assert "program.py:9: occupancy" in result.stderr
    assert result.stderr.endswith("the program fails on float64 at program.py:16\n")


@full
def test_only_the_chosen_kinds_fail_and_the_programs_own_status_comes_first(tmp_path):
    result = run(tmp_path, "--emulate", "--fail-on", "bank")
    assert (result.returncode, result.stderr.splitlines()[-1]) == (0, "No advice.")
    assert run(tmp_path, "--emulate", "--fail-on", "uncoalesced", status=7).returncode == 7


@full
def test_bad_flags_are_refused_before_the_program_runs(tmp_path):
    for flags, problem in [
        (["--advice"], "--advice needs --emulate"),
        (["--emulate", "--fail-on", "slow"], "not 'slow'"),
        (["--emulate", "--advice", "--seed", "-1"], "seed must be"),
    ]:
        result = run(tmp_path, *flags)
        assert (result.returncode, result.stdout) == (2, "")
        assert problem in result.stderr
