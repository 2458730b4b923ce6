"""The best k elements of each line."""
