import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from numba_addrspace.runtime.graphs.dependencies import Dependencies, Footprint
from tests.work import assert_linear, lines_run

spans = st.lists(st.tuples(st.integers(0, 12), st.integers(1, 9)), max_size=2).map(
    lambda drawn: [(low, low + size) for low, size in drawn]
)


def touched(spans):
    return {address for span in spans for address in range(*span)}


def must_be_ordered(a, b):
    (a_reads, a_writes), (b_reads, b_writes) = map(touched, a), map(touched, b)
    return bool(a_writes & (b_reads | b_writes) or a_reads & b_writes)


@given(st.lists(st.builds(Footprint, spans, spans), max_size=8))
def test_a_call_follows_just_those_that_it_must_by_the_fewest_edges(calls):
    graph, ancestors = Dependencies(["start"]), {"start": set()}
    for n, call in enumerate(calls):
        parents = graph.before(call)
        graph.add(call, [n])
        ancestors[n] = set(parents).union(*map(ancestors.get, parents))
        needed = {m for m in range(n) if must_be_ordered(calls[m], call)} | {"start"}
        assert ancestors[n] == needed.union(*map(ancestors.get, needed))
        assert not any(a in ancestors[b] for a, b in itertools.permutations(parents, 2))
    ends = graph.before(None)
    assert set(ends).union(*map(ancestors.get, ends)) == ancestors.keys()


def row(n):
    return 8 * n, 8 * n + 8


TABLE = (1 << 30, 1 << 31)
PATTERNS = {
    "all read one array": lambda n: Footprint([TABLE], [row(n)]),
    "each reads its own tail of one": lambda n: Footprint([(TABLE[0] + n, TABLE[1])], [row(n)]),
    "all update one array": lambda n: Footprint([row(n), TABLE], [TABLE]),
    "a chain": lambda n: Footprint([TABLE, row(n)], [row(n + 1)]),
}


@pytest.mark.parametrize("footprint_of", PATTERNS.values(), ids=PATTERNS)
def test_the_work_is_in_proportion_to_the_calls(footprint_of):
    def add(count):
        graph = Dependencies([])
        for n in range(count):
            graph.before(footprint_of(n))
            graph.add(footprint_of(n), [n])

    assert_linear(lambda count: lines_run(lambda: add(count), "runtime"), 100)
