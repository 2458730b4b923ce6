"""A cell list: each particle's neighbours within a cutoff, with no test of all pairs.

The box is cut into cells as wide as the cutoff, and the particles are sorted by cell. All of a
particle's neighbours are then in nine stretches of that order, each of three cells in a row.
"""

import contextlib

import numpy as np
from numba import cuda

import numba_addrspace as nas
from numba_addrspace import algorithms
from numba_addrspace.algorithms import counting, mapped

PARTICLES = 2000


def count_neighbours(x, y, z, cutoff):
    """The particles are in the unit cube. What the operators capture is passed at each launch."""
    side = int(1 / cutoff)

    def cell_at(coordinate):
        return min(int(coordinate * side), side - 1)

    def cell_of(u, v, w):
        return np.int32((cell_at(w) * side + cell_at(v)) * side + cell_at(u))

    columns = x, y, z, counting(len(x), np.int32)
    cells, (x, y, z, origins) = algorithms.radix_sort(mapped(cell_of, x, y, z), columns)
    starts = algorithms.lower_bound(cells, counting(side**3 + 1, np.int32), dtype=np.int32)

    def neighbours(u, v, w):
        i, j, k, found = cell_at(u), cell_at(v), cell_at(w), -1  # for the particle itself
        for layer in range(max(k - 1, 0), min(k + 2, side)):
            for row in range(max(j - 1, 0), min(j + 2, side)):
                first = (layer * side + row) * side
                for n in range(starts[first + max(i - 1, 0)], starts[first + min(i + 2, side)]):
                    found += (x[n] - u) ** 2 + (y[n] - v) ** 2 + (z[n] - w) ** 2 < cutoff**2
        return found

    _, counts = algorithms.radix_sort(origins, mapped(neighbours, x, y, z))  # in the given order
    return counts


if __name__ == "__main__":
    points, cutoff = np.random.default_rng(0).random((3, PARTICLES)), 0.1
    with contextlib.nullcontext() if cuda.is_available() else nas.emulate():
        counts = count_neighbours(*map(cuda.to_device, points), cutoff)
        found, busiest = counts.copy_to_host(), algorithms.argmax(counts).copy_to_host()

    squares = ((points[:, :, None] - points[:, None]) ** 2).sum(axis=0)
    np.testing.assert_array_equal(found, (squares < cutoff**2).sum(axis=1) - 1)
    print(f"Particle {busiest} has the most neighbours, {found[busiest]}, which matches NumPy.")
