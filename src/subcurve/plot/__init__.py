"""Pictures of a fitted curve. Each function draws on `ax`, or on a new figure, and returns the axes."""

from subcurve.plot.columns import heatmap, loadings, trends
from subcurve.plot.rows import curve, pairs, residuals
from subcurve.plot.scores import tuning

__all__ = ["curve", "heatmap", "loadings", "pairs", "residuals", "trends", "tuning"]
