"""The checks that refuse a kernel at compile time."""
