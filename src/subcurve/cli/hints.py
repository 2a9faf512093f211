"""Say when a result looks like a mistake in the choice of columns."""

import re

import numpy as np
from scipy import sparse
from scipy.stats import spearmanr

from subcurve.arrays import Array
from subcurve.io.messages import quoted
from subcurve.io.tables import Table

_SAMPLE_ROWS, _SAMPLE_VALUES = 2_000, 2_000_000
_ORDER_NAME = re.compile(r"(?<![a-z])(age|depth|time|timestamp|date|(day|week|year|hour)s?)(?![a-z])", re.IGNORECASE)


def one_column_hint(table: Table, position: Array, standardized: bool) -> list[str]:
    """Many columns may follow position closely, so only one that outweighs the rest or is named like a time counts."""
    n_rows, n_columns = table.values.shape
    step = max(1, n_rows // max(100, min(_SAMPLE_ROWS, _SAMPLE_VALUES // n_columns)))
    sample, position = table.values[::step], position[::step]
    sample = sample.toarray() if sparse.issparse(sample) else np.asarray(sample)
    with np.errstate(all="ignore"):
        variances = sample.var(axis=0, dtype=float)
        suspects = [] if standardized else np.flatnonzero(variances > 0.9 * variances.sum()).tolist()
    suspects += [index for index, name in enumerate(table.feature_names) if _ORDER_NAME.search(name)][:20]
    for index in suspects if n_columns > 1 and np.ptp(position) > 0 else ():
        if variances[index] > 0 and (agreement := abs(spearmanr(position, sample[:, index])[0])) > 0.98:
            name = quoted(table.feature_names[index])
            return [
                f"Position is nearly one column, {name} (rank correlation {agreement:.3f}). If that is an age, "
                f"depth or time rather than a measurement, use --ignore {name} or --time {name}."
                + " If it only has larger units, use --standardize."
                * (not standardized)
            ]
    return []
