"""The loops of a control-flow graph."""

from collections import defaultdict
from collections.abc import Mapping, Sequence


def find_loops(entry: str, successors: Mapping[str, Sequence[str]]) -> dict[str, set[str]]:
    """Return the blocks of each loop, by its header. Every cycle passes through a header."""
    predecessors, latches = defaultdict(list), defaultdict(list)
    path, seen = {entry: iter(successors[entry])}, {entry}
    while path:
        block = next(reversed(path))
        if (successor := next(path[block], None)) is None:
            del path[block]
            continue
        predecessors[successor].append(block)
        if successor in path:
            latches[successor].append(block)
        elif successor not in seen:
            seen.add(successor)
            path[successor] = iter(successors[successor])

    loops = {}
    for header, pending in latches.items():
        loops[header] = {header}
        while pending:
            if (block := pending.pop()) not in loops[header]:
                loops[header].add(block)
                pending += predecessors[block]
    return loops
