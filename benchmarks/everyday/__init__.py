"""Kernels as people ordinarily write them, with no casts, tuning or options, against CUDA C++."""

from benchmarks.everyday import idioms, simulations, textbook

GROUPS = {"textbook": textbook.WORKS, "idioms": idioms.WORKS | simulations.WORKS}
WORKS = {name: work for group in GROUPS.values() for name, work in group.items()}
ON_FLOAT64 = "spmv", "soil", "populations"
