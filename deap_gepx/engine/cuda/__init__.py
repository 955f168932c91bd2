"""The evaluator's CUDA back end. Importing its modules imports `numba.cuda`."""
