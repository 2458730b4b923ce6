"""The types and shapes that NumPy's functions give, for scalars, vectors and arrays."""
