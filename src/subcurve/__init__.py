"""Find the curve hidden in a table of numbers."""
