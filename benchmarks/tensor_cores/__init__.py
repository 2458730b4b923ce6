"""Matrix products against cuBLAS and Triton, and attention against PyTorch."""
