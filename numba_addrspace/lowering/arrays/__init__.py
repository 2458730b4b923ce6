"""NumPy on arrays, with no heap: how each element is computed, and where the result goes."""
