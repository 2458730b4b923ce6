"""Loading blobs, and replaying graphs. `python -m benchmarks.shipping` prints both tables."""
