"""The other tools, run as their documentation suggests. They are needed only here.

elpigraph-python comes from PyPI, and R's princurve from Debian's r-cran-princurve or from CRAN.
"""

import contextlib
import io
import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

_PRINCURVE = """
arguments <- commandArgs(TRUE)
X <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), as.integer(arguments[2]), byrow = TRUE)
loadNamespace("princurve")
smoother <- if (arguments[3] == "True") "periodic_lowess" else "smooth_spline"
points <- if (nrow(X) >= 1000) 100 else FALSE  # Without this, its time is quadratic in the rows.
seconds <- system.time(
  fit <- princurve::principal_curve(X, smoother = smoother, maxit = as.integer(arguments[4]), approx_points = points)
)
writeBin(c(seconds[["elapsed"]], as.numeric(fit$lambda)), arguments[1])
"""


def has_elpigraph():
    return find_spec("elpigraph") is not None


def has_princurve():
    check = ["Rscript", "-e", "library(princurve)"]
    return bool(shutil.which("Rscript")) and subprocess.run(check, capture_output=True).returncode == 0


def elpigraph_positions(X, tree=False):
    import elpigraph

    with contextlib.redirect_stdout(io.StringIO()):
        fit = elpigraph.computeElasticPrincipalTree if tree else elpigraph.computeElasticPrincipalCurve
        graph = fit(X, NumNodes=30 if tree else 10)[0]
        degrees = np.bincount(graph["Edges"][0].ravel())
        elpigraph.utils.getPseudotime(X, graph, source=int(degrees.argmin()))
    return graph["pseudotime"]


def princurve_fit(X, closed=False, max_iter=10):
    """Positions, and the seconds that the fit took within R. The default smoother has 5 df."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table"
        np.asarray(X, float).tofile(path)
        command = ["Rscript", "-e", _PRINCURVE, path, str(len(X)), str(closed), str(max_iter)]
        subprocess.run(command, check=True, capture_output=True)
        result = np.fromfile(path)
    return result[1:], result[0]
