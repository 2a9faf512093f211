"""Fit a curve or a subspace from a given start, with given settings."""
