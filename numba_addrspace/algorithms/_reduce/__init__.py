"""Reductions, of a whole array and of its segments."""
