"""Judge fitted curves on held-out rows."""
