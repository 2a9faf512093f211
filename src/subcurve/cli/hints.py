"""Say when a result looks like a mistake in the choice of columns."""

import re

import numpy as np
from scipy import sparse

from subcurve.arrays import Array
from subcurve.io.messages import quoted
from subcurve.io.tables import Table
from subcurve.ranks import agreement

_SAMPLE_ROWS, _SAMPLE_VALUES = 2_000, 2_000_000
_ORDER_NAME = re.compile(r"(?<![a-z])(age|depth|time|timestamp|date|(day|week|year|hour)s?)(?![a-z])", re.IGNORECASE)


@np.errstate(all="ignore")
def one_column_hint(table: Table, position: Array, scaling: str) -> list[str]:
    """Many columns may follow position closely, so only one that outweighs the rest or is named like a time counts."""
    n_rows, n_columns = table.values.shape
    step = max(1, n_rows // max(100, min(_SAMPLE_ROWS, _SAMPLE_VALUES // n_columns)))
    sample, position = table.values[::step], position[::step]
    sample = sample.toarray() if sparse.issparse(sample) else np.asarray(sample)
    sample = np.ma.masked_invalid(sample[placed := np.isfinite(position)])
    position, variances = position[placed], sample.var(axis=0, dtype=float).filled(0)
    suspects = np.flatnonzero(variances > 0.9 * variances.sum()).tolist()
    timelike = [index for index, name in enumerate(table.feature_names) if _ORDER_NAME.search(name)][:20]
    for index in [*suspects, *timelike] if n_columns > 1 else ():
        seen = ~np.ma.getmaskarray(sample[:, index])
        if seen.sum() >= 8 and (strength := agreement(position[seen], sample.data[seen, index], False)) > 0.98:
            name = quoted(table.feature_names[index])
            return [
                f"Position is nearly one column, {name} (rank correlation {strength:.3f}). If that is an age, "
                f"depth or time rather than a measurement, use --ignore {name} or --time {name}."
                + " If it only has larger units, use --standardize."
                * (index in suspects and scaling == "none")
            ]
    return []
