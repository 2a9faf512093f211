"""Tools for AnnData, in the manner of scanpy's `tl`."""

from subcurve.tl.fitting import curve, tree
from subcurve.tl.genes import rank_genes
from subcurve.tl.mapping import project
from subcurve.tl.stored import model

__all__ = ["curve", "model", "project", "rank_genes", "tree"]
