"""Tiles, fragments, the tensor cores, TMA and mbarriers, in IR."""
