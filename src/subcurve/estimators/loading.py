"""Open a saved model."""

from typing import Any

import numpy as np

from subcurve.estimators.curves import PrincipalCurve, SubspaceCurve
from subcurve.estimators.decomposition import CurveDecomposition
from subcurve.estimators.kernel_subspace import KernelSubspace
from subcurve.estimators.tree import SubspaceTree
from subcurve.io.atomic import StrPath
from subcurve.io.model_file import SavedModel, damaged, read_model

_ESTIMATORS = {
    kind.__name__: kind for kind in (PrincipalCurve, SubspaceCurve, SubspaceTree, KernelSubspace, CurveDecomposition)
}


def load(path: StrPath) -> Any:
    """The fitted estimator that `save` wrote to `path`. Opening a file never runs code from it.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Of the class that was saved.
    """
    return rebuilt(read_model(path), path)


def rebuilt(saved: SavedModel, path: StrPath) -> Any:
    try:
        estimator = _ESTIMATORS[saved.estimator](**saved.params)
        estimator._settings()
    except (TypeError, ValueError):
        raise damaged(path, "its settings are not those of its estimator") from None
    estimator._state, estimator.n_features_in_ = saved.state, saved.n_columns
    if saved.column_names is not None:
        estimator.feature_names_in_ = np.array(saved.column_names, dtype=object)
    return estimator
