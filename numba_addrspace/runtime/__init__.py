"""What stands between an algorithm's kernels and a user's arrays: intake, launches and caches."""
