"""The algorithms' compiled kernels: their keys, and the caches in memory and on disk."""
