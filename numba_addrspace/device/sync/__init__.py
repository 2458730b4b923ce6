"""Clusters, warpgroups and mbarriers."""
