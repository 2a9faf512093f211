"""Find subspaces and starts worth fitting."""
