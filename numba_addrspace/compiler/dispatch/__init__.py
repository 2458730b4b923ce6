"""What a typed kernel adds to numba-cuda's launch."""
