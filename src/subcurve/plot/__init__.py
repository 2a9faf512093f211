"""Pictures of a fitted curve or tree. Each function draws on `ax`, or on a new figure, and returns the axes."""

from subcurve.plot.columns import heatmap, loadings, trends
from subcurve.plot.links import against
from subcurve.plot.rows import curve, pairs, residuals
from subcurve.plot.scores import tuning
from subcurve.plot.trees import dendrogram

__all__ = ["against", "curve", "dendrogram", "heatmap", "loadings", "pairs", "residuals", "trends", "tuning"]
