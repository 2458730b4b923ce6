"""Radix sort and merge sort."""
