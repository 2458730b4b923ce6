"""Searches of sorted arrays."""
