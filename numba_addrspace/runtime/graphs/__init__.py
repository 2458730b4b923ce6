"""A context's work, captured as a CUDA graph."""
