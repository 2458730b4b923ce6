"""Seeded random kernels of views, swaps, helpers and integer expressions, against plain Python."""
