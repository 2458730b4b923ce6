"""The native stub, and what it does with references and exceptions."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from numba_addrspace.runtime.stub.bytecode import Bytecode
from numba_addrspace.runtime.stub.interpreter import dispatcher_of

WORDS = st.integers(0, 2**64 - 1)


def binder(write):
    code = Bytecode()
    return code.finish(write(code, code.argument(0)))


def running(*writers):
    return dispatcher_of([tuple(map(binder, writers)), lambda *_: "in Python"])


def arithmetic(code, pair):
    a, b = pair.integers(2)
    with code.unless(a, b):
        skipped = a + 1
    return code.tuple([a + b, a - b, a * b, a & b, a | b, a < b, a.is_nonzero(), skipped])


@given(WORDS, WORDS)
def test_words_wrap_around(a, b):
    expected = a + b, a - b, a * b, a & b, a | b, a < b, a != 0, (a + 1) * (a != b)
    assert running(arithmetic)((a, b)) == tuple(x % 2**64 for x in expected)


def test_the_first_binder_whose_guards_hold_runs():
    run = running(
        lambda code, x: x.require_type(bool) or "bool",
        lambda code, x: x.require_equal(1) or "one",
        lambda code, x: x.attribute("missing"),
        lambda code, x: x.items(2)[1],
    )
    given = True, 1.0, (5, 6), (5,), [5, 6], SimpleNamespace(missing=7)
    assert list(map(run, given)) == ["bool", "one", 6, "in Python", "in Python", 7]


def test_an_exception_is_the_callers_after_a_commit_and_an_interrupt_always():
    def throw(error):
        raise error

    early, late = (
        running(lambda c, x: c.call(throw, x)),
        running(lambda c, x: c.commit() or c.call(throw, x)),
    )
    assert early(KeyError()) == "in Python"
    for run, error in (early, KeyboardInterrupt), (late, KeyError):
        with pytest.raises(error):
            run(error())


@pytest.mark.parametrize("ending", ["returns", "gives up", "raises"])
def test_no_reference_is_leaked_or_lost(ending):
    def write(code, holder):
        held = [holder.attribute("value") for _ in range(3)]
        if ending == "gives up":
            held[0].require(0)
        if ending == "raises":
            code.call(int, held[0])
        return held[1]

    run, holder = running(write), SimpleNamespace(value=object())
    before = sys.getrefcount(holder.value)
    outcomes = {run(holder) is holder.value for _ in range(100)}
    after = sys.getrefcount(holder.value)
    assert (outcomes, after) == ({ending == "returns"}, before)


def test_a_binder_outlives_its_place_and_each_thread_has_its_own_registers():
    def replace(number):
        state[0] = (binder(write),)
        return number

    def write(code, x):
        first = x.integer() * 3
        return first + code.call(replace, x).integer()

    state = [(binder(write),), None]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(dispatcher_of(state), range(2000))) == list(range(0, 8000, 4))


def test_a_word_has_no_truth_value():
    with pytest.raises(TypeError, match="no value until its binder runs"):
        bool(Bytecode().argument(0))
