"""`Program` and the kernels that run it."""
