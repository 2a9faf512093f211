"""Curves as immutable values, with their compiled kernels."""
