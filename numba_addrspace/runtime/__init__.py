"""What stands between compiled kernels and a user's arrays: launches, caches, blobs and logs."""
