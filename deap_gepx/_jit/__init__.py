"""Numba policy and its cache, intrinsics, random numbers, threads and vector maths."""
