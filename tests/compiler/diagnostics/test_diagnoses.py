import inspect
import pickle
import re

import numpy as np
import pytest
from numba import cuda
from numba.cuda.core.errors import TypingError
from numba.cuda.extending import overload

import numba_addrspace as nas
from tests.compiler.diagnostics import mistakes
from tests.compiler.diagnostics.mistakes import MISTAKES, signature_of


def failure_of(kernel):
    with pytest.raises(TypingError) as caught:
        assert nas.compile(kernel, signature_of(kernel), cc=(9, 0)).cubin
    return caught.value


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_gets_its_cause_its_line_and_a_remedy(name):
    kernel, problem, fix = MISTAKES[name]
    headline, *middle, remedy = str(failure_of(kernel)).splitlines()
    assert re.search(problem, headline)
    assert re.search(f"^Fix: .*({fix})", remedy)
    quoted = [line.strip() for line in middle[1::2]]
    marked = {line.strip() for line in inspect.getsourcelines(kernel)[0] if "# here" in line}
    assert marked & set(quoted)
    assert 0 < len(quoted) <= 3
    assert all("# here" in line for line in quoted)


def test_numbas_own_words_are_kept_apart():
    error = failure_of(mistakes.past_the_shape)
    assert isinstance(error, nas.CompileError)
    assert "static-get-item" in error.details
    assert error.details not in str(error)
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.details) == (str(error), error.details)


def test_a_launch_shows_few_frames():
    with nas.emulate(), pytest.raises(nas.CompileError) as caught:
        nas.jit(mistakes.numpy_random)[1, 1](np.zeros(1, np.float32))
    assert not any("typeinfer" in str(entry.path) for entry in caught.traceback)
    assert caught.value.__suppress_context__


def test_a_plain_kernel_keeps_numbas_error():
    with nas.emulate(), pytest.raises(Exception, match="No implementation") as caught:
        cuda.jit(mistakes.two_calls_down)[1, 1](np.zeros(1, np.float32), 0.5)
    assert not isinstance(caught.value, nas.CompileError)


def test_a_bug_in_an_extension_keeps_its_traceback():
    def broken(x): ...

    @overload(broken)
    def choose(x):
        return {}["missing"]

    def kernel(a):
        a[0] = broken(a[0])

    with pytest.raises(KeyError, match="missing"):
        nas.compile(kernel, signature_of(kernel), cc=(9, 0))
