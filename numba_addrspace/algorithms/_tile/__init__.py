"""Device functions that the kernels of several families share."""
