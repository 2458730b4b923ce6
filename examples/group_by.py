"""A query on columns, as a database would run it: filter, group, aggregate, and take the best.

SELECT shop, count(*), sum(price * quantity), max(price) FROM sales WHERE day >= :since
GROUP BY shop ORDER BY 3 DESC LIMIT 3
"""

import contextlib

import numpy as np
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import mapped

SALES, SHOPS = 30_000, 200


def aggregate(a, b):
    return a[0] + b[0], a[1] + b[1], max(a[2], b[2])


def best_shops(day, shop, price, quantity, since):
    """Another `since` compiles nothing. The mask and the rows' terms never lie in memory."""
    recent = mapped(np.greater_equal, day, since)
    shop, price, quantity = algorithms.select((shop, price, quantity), recent)
    shop, (price, quantity) = algorithms.radix_sort(shop, (price, quantity))
    terms = mapped(lambda price, quantity: (1, price * quantity, price), price, quantity)
    shop, (count, revenue, dearest) = algorithms.reduce_by_key(shop, terms, aggregate)
    _, best = algorithms.top_k(revenue, 3)
    return algorithms.transform(lambda i: (shop[i], count[i], revenue[i], dearest[i]), best)


if __name__ == "__main__":
    random, since = np.random.default_rng(0), np.datetime64("2026-07-01")
    day = np.datetime64("2026-01-01") + random.integers(365, size=SALES)
    shop, price, quantity = (random.integers(1, n, SALES, np.int32) for n in (SHOPS, 9999, 9))

    with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
        columns = best_shops(*map(cuda.to_device, (day, shop, price, quantity)), since)
        found = np.stack([column.copy_to_host() for column in columns], axis=1).tolist()

    groups = ((each, (shop == each) & (day >= since)) for each in np.unique(shop))
    rows = [[n, at.sum(), (price * quantity)[at].sum(), price[at].max()] for n, at in groups]
    assert found == sorted(rows, key=lambda row: -row[2])[:3]
    print(f"Shop {found[0][0]} leads with {found[0][1]} sales, which matches NumPy.")
