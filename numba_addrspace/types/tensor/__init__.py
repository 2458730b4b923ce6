"""The types of tiles, tensor maps, fragments and mbarriers."""
