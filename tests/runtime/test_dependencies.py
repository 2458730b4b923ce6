import itertools

from hypothesis import given
from hypothesis import strategies as st

from numba_addrspace.runtime.dependencies import Dependencies, Footprint

spans = st.lists(st.tuples(st.integers(0, 12), st.integers(1, 3)), max_size=2).map(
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
