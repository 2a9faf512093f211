"""Choose a curve's degrees of freedom and topology by the likelihood of held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

from subcurve.arrays import Array
from subcurve.fitting import em
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.em import CurveFit
from subcurve.geometry.polyline import Polyline

_DF_LADDER = (3.0, 4.0, 6.0, 9.0, 14.0, 21.0, 32.0, 48.0)
LEAST_LOOP_DF = 3.0
# Any longer curve explains a wide cloud a little better, just by filling it. So e times the df
# has to make the cloud this much thinner in each direction across the curve.
DF_PRICE = 0.075
_THIN = 0.75  # nats over a normal, for each direction across the curve
_FREE_DF = 6.0  # Enough for one smooth bend, too few to fill a cloud.
_PATIENCE = 0.03
_FOLD_STEPS = 3
# A fold's refit starts from the fit to all rows, and keeps about this share of the optimism that AIC
# gives its parameters. It was measured against fresh rows, on normal, skewed and curved clouds.
_LEAK = 0.3
_RUNG_STEPS = 10
_GAP_SURPRISE = 5.3  # one chance in two hundred
_LONGEST_WIDE_LOOP = 4.0  # times the width; a circle is pi
_WIDEST_GAP = 0.6  # between the ends, as a share of the width, for a loop to be considered


@dataclass(frozen=True)
class Trial:
    """A fit with the log density of each held-out row. `merit` is their mean, less the `price` of its df."""

    fit: CurveFit
    density: Array
    price: float
    merit: float


def default_dfs(size: float) -> tuple[float, ...]:
    return tuple(df for df in _DF_LADDER if df <= max(size / 3, 4))


def held_out_density(fit: CurveFit, cloud: Cloud) -> Array:
    """Refit without each fold, starting from `fit`, and score that fold with noise of any shape."""
    parts = []
    for fitted, held in cloud.splits:
        mixture = fit.mixture
        for _ in range(_FOLD_STEPS if fitted is not cloud else 0):
            assignment = mixture.assign(fitted.points, fitted.shares)
            mixture = em.maximise(assignment, fitted, fit.df, fit.curve.closed, fit.roundness)
        if fit.roundness > 0:
            mixture = em.free_noise(mixture, fitted, 1)
        parts.append(em.for_new_rows(mixture, fitted, fit.df).log_density(held.points))
    leak = _LEAK * fit.df * (cloud.n_dims - 1) / cloud.size if cloud.validation is None else 0.0
    return np.concatenate(parts) - leak


def judge(fit: CurveFit, cloud: Cloud) -> Trial:
    density = held_out_density(fit, cloud)
    likelihood = float(cloud.held_shares @ density)
    price = (
        DF_PRICE * (cloud.n_dims - 1) * math.log(max(fit.df / _FREE_DF, 1)) / max(_thinness(likelihood, cloud), 1) ** 2
    )
    return Trial(fit, density, price, likelihood - price)


def _thinness(likelihood: float, cloud: Cloud) -> float:
    """Above 1, the rows lie so close to the curve that there is no cloud to fill."""
    return (likelihood - cloud.normal_likelihood) / (cloud.n_dims - 1) / _THIN


def mean_and_error(values: Array, cloud: Cloud) -> tuple[float, float]:
    """The mean over held-out rows and its standard error."""
    mean = float(cloud.held_shares @ values)
    return mean, float(np.linalg.norm(cloud.held_shares * (values - mean)))


def best_trial(trials: Sequence[Trial]) -> Trial:
    return max(trials, key=lambda trial: trial.merit)


def try_dfs(fit: CurveFit, cloud: Cloud, dfs: Sequence[float], all_of_them: bool) -> list[Trial]:
    """Walk down and then up the ascending `dfs` from the fit's own, stopping once merit has fallen."""
    dfs = [df for df in dfs if df >= LEAST_LOOP_DF or not fit.curve.closed]
    first = min(range(len(dfs)), key=lambda rung: abs(math.log(dfs[rung] / fit.df)))
    trials = [judge(em.refine(fit, cloud, _RUNG_STEPS, dfs[first]), cloud)]
    for rungs in (dfs[:first][::-1], dfs[first + 1 :]):
        last = trials[0]
        for df in rungs:
            if not all_of_them and last.merit < best_trial(trials).merit - _PATIENCE * (cloud.n_dims - 1):
                break
            last = judge(em.refine(last.fit, cloud, _RUNG_STEPS, df), cloud)
            trials.append(last)
    return trials


def closed_up(fit: CurveFit, cloud: Cloud) -> CurveFit | None:
    """The open curve with its ends joined, if they are near each other."""
    # Ends may overlap, so leave a little of each out of the loop.
    cut = max(len(fit.curve.vertices) // 25, 1)
    whitened = fit.curve.vertices @ fit.mixture.metric.T
    gap, width = np.linalg.norm(whitened[0] - whitened[-1]), pdist(whitened).max()
    # A curve that winds through a wide cloud may end near its start by chance.
    winds = Polyline(whitened, False).length > _LONGEST_WIDE_LOOP * width
    if fit.df < LEAST_LOOP_DF or gap > _WIDEST_GAP * width or (winds and _thinness(fit.log_likelihood, cloud) < 1):
        return None
    loop = em.around(Polyline(fit.curve.vertices[cut:-cut], True), fit.mixture.noise, cloud, fit.df)
    return em.refine(CurveFit(loop, fit.df, fit.roundness), cloud, _RUNG_STEPS)


def has_gap(loop: CurveFit, cloud: Cloud) -> bool:
    """Whether one stretch of the loop without rows stands out from all the others.

    A gap's surprise is minus the log chance that the rows on either side would all miss it. By chance,
    the largest surprise exceeds the next by an exponential amount. A cycle sampled at even steps has
    many equal gaps, and so none that stands out.
    """
    place = np.sort(loop.place(cloud.points))
    gaps = np.diff(place, append=place[0] + 1)
    flank = np.minimum(2 * gaps, (1 - gaps) / 2)
    turns = np.concatenate([place - 1, place, place + 1, place + 2])
    beside = np.searchsorted(turns, place + gaps + flank) - np.searchsorted(turns, place - flank)
    runner_up, largest = np.sort(beside * np.log1p(gaps / np.maximum(2 * flank, 1e-12)))[-2:]
    return bool(largest > max(runner_up + _GAP_SURPRISE, 1.5 * runner_up))
