"""What a kernel does with its arrays, read from Numba's IR: misuse, and generic accesses."""
