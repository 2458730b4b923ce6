"""Seeded random kernels, launched at the edges of their variants' facts, against stock Numba."""
