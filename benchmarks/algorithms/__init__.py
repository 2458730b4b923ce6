"""The algorithms against CUB, cuda.compute, CuPy and PyTorch."""
