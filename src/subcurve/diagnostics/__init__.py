"""How sure a fit is, what drives it, and whether something simpler does as well."""

from subcurve.diagnostics.association import associations
from subcurve.diagnostics.columns import explained_variance, trends
from subcurve.diagnostics.comparison import COMPARISON_NOTE, compare
from subcurve.diagnostics.difference import differences
from subcurve.diagnostics.resampling import Bootstrap, bootstrap
from subcurve.diagnostics.verdict import describe_fit

__all__ = [
    "COMPARISON_NOTE",
    "Bootstrap",
    "associations",
    "bootstrap",
    "compare",
    "describe_fit",
    "differences",
    "explained_variance",
    "trends",
]
