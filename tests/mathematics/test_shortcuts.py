"""Quick forms of small computations, against the plain NumPy and SciPy that they stand for."""

import numpy as np
import pytest
from scipy.ndimage import median_filter
from scipy.spatial.distance import cdist

from subcurve.arrays import centred_times, mean_and_covariance, take_rows, weighted_quantiles
from subcurve.blocks.scaler import NotFiniteError, Scaler
from subcurve.procedures.finish import _highest_median
from subcurve.skeleton.routes import _costs


@pytest.mark.parametrize("n_rows", [1, 2, 3, 4, 5, 8, 200])
def test_quantiles_of_even_weights_are_those_of_any_weights(n_rows):
    values, shares = np.random.default_rng(0).normal(size=n_rows), (0, 0.01, 0.25, 0.5, 0.9, 0.995, 1)
    weights = np.full(n_rows, 0.3)
    uneven = weighted_quantiles(np.append(values, 9), np.append(weights, 0), shares)
    np.testing.assert_array_equal(weighted_quantiles(values, weights, shares), uneven)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 4, 5, 6, 50])
def test_highest_running_median(n_rows):
    for values in np.random.default_rng(0).normal(size=(30, n_rows)).round(1):
        assert _highest_median(values) == median_filter(values[:, None], (5, 1), mode="mirror").max()


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (31, 3), (65, 3), (7000, 5), (3, 64), (300, 70)])
@pytest.mark.parametrize("order", "CF")
def test_rows_are_centred_whatever_their_shape_and_layout(shape, order):
    rng = np.random.default_rng(0)
    rows, centre, scale = np.array(rng.normal(size=shape), order=order), *rng.uniform(1, 2, (2, shape[1]))
    before, matrix, weights = rows.copy(), rng.normal(size=(shape[1], 2)), rng.random(shape[0])
    np.testing.assert_allclose(Scaler(centre, scale).apply(rows).values, (rows - centre) / scale)
    np.testing.assert_allclose(centred_times(rows, centre, matrix), (rows - centre) @ matrix, atol=1e-12)
    for chosen in (weights > 0.5, np.argsort(weights), slice(2)):
        np.testing.assert_array_equal(take_rows(rows, chosen), rows[chosen])
    if len(rows):
        expected = np.cov(rows.T, aweights=weights, bias=True)
        np.testing.assert_allclose(mean_and_covariance(rows, weights)[1], expected, atol=1e-12)
        np.testing.assert_array_equal(rows, before)
        rows[-1, -1] = np.inf
        with pytest.raises(NotFiniteError):
            Scaler(centre, scale).apply(rows)


def test_costs_of_a_route():
    points = np.random.default_rng(0).normal(size=(7, 3))
    distances = cdist(points, points)
    np.testing.assert_allclose(_costs(points, 8), np.pad(distances / distances.max(), (0, 1)))
    assert not _costs(np.ones((3, 2)), 3).any()
