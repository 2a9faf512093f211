"""A path, a cycle or a tree: its topology, projection onto it, and smoothing along it."""
