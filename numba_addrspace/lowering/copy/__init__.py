"""Copies and fills of arrays: by threads, by `cp.async` and by TMA."""
