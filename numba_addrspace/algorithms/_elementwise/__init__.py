"""Algorithms in which each element of the output depends on one of each input."""
