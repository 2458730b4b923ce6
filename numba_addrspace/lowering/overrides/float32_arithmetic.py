"""Weak floats."""
