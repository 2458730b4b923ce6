"""What cuda-gdb is told of arrays and records."""
