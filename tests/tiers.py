"""Which tests `make test` runs, and which it leaves to `make test-all`.

A test is in the everyday tier unless it is marked:

- `@full` leaves all of it to the full tier.
- `@covering` keeps enough of its cases for every value of every parameter to appear once.
- `@covering("name")` does so for all the tests of a module that give this name, as one table.
  They share out the values of their common parameters, and each keeps at least one case.
- `@covering(most=3)` keeps only the first few of those, for a table with a long axis.
"""

from collections import Counter, defaultdict

import pytest

full = pytest.mark.full
covering = pytest.mark.covering


def cover(rows):
    """Return a few of `rows`, which are sets, that between them have every value of any row."""
    chosen, uses = [], Counter()

    def merit(row):
        """The most new values, and then the least used, so that a short axis goes round."""
        return sum(not uses[value] for value in row), -sum(uses[value] for value in row)

    while uses.keys() < set().union(*rows):
        chosen.append(max(rows, key=merit))
        uses.update(chosen[-1])
    return chosen


def row_of(item):
    """The backend is no axis: a case that is kept runs in the emulator and on a GPU."""
    values = item.callspec.params | {"test": item.originalname}
    return frozenset((axis, repr(value)) for axis, value in values.items() if axis != "backend")


def mark_all_but_a_cover(items):
    """Mark as `full` the cases that a covering subset of their table can do without."""
    tables, limits = defaultdict(dict), {}
    for item in items:
        if (mark := item.get_closest_marker("covering")) and not item.get_closest_marker("full"):
            table = item.module, mark.args or item.originalname
            tables[table][item], limits[table] = row_of(item), mark.kwargs.get("most")
    for table, rows in tables.items():
        kept = cover(list(rows.values()))[: limits[table]]
        for item, row in rows.items():
            if row not in kept:
                item.add_marker(full)
