"""Within one subspace: choose a start, then the degrees of freedom and the topology."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subcurve.arrays import Array, squared_norms
from subcurve.fitting import em
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.em import CurveFit
from subcurve.search.starts import named_start, plain_start, tour_start, whitening_view
from subcurve.selection import held_out
from subcurve.selection.baseline import baseline_density
from subcurve.selection.held_out import Trial

# A route can thread any wide cloud, in an order that means nothing. So anything but the curve that
# grows from the first axis has to make the cloud this much thinner in each direction across it.
RIVAL_PRICE = 0.15
_STANDARD_ERRORS = 3
_TOUR_DF = 21.0
_SCREEN_STEPS = 4


def tour_df(size: float) -> float:
    """Enough to keep the folds of a route while starts are compared."""
    return min(_TOUR_DF, held_out.default_dfs(size)[-1])


def choose_start(
    cloud: Cloud, init: str, dfs: Sequence[float], closed: bool, roundness: float, rng: np.random.Generator
) -> tuple[CurveFit, bool]:
    """A fit at the last of the ascending `dfs`, and whether it came from a route."""
    if init not in ("auto", "pca"):
        place = named_start(cloud, init, closed, rng)
        return em.refine(em.start(cloud, place, dfs[-1], closed, roundness), cloud, _SCREEN_STEPS), False
    # Loosening the curve by stages keeps it to the broad sweep of the data.
    rungs = [df for df in dfs[:-1] if df > held_out.LEAST_LOOP_DF or not closed] + [dfs[-1]]
    plain = em.start(cloud, plain_start(cloud, closed), rungs[0], closed, roundness)
    for df in rungs:
        plain = em.refine(plain, cloud, _SCREEN_STEPS * (1 + (len(rungs) > 1)), df)
    if init == "pca":
        return plain, False
    route = best_route(cloud, [None, whitening_view(cloud)], dfs[-1], closed, roundness, rng)
    route_wins = route.log_likelihood > plain.log_likelihood + RIVAL_PRICE * (cloud.n_dims - 1)
    return (route, True) if route_wins else (plain, False)


def best_route(
    cloud: Cloud,
    views: Sequence[Array | None],
    df: float,
    closed: bool,
    roundness: float,
    rng: np.random.Generator,
) -> CurveFit:
    fits = [em.start(cloud, tour_start(cloud, closed, rng, view), df, closed, roundness) for view in views]
    return max((em.refine(fit, cloud, _SCREEN_STEPS) for fit in fits), key=lambda fit: fit.log_likelihood)


def spread_explained(fit: CurveFit, cloud: Cloud, lift: Array) -> float:
    """The variance that the curve accounts for, where a point y of `cloud` stands for y @ lift."""
    nearest = fit.curve.at(fit.curve.project(cloud.points, fit.mixture.metric)[0])
    left = cloud.shares @ squared_norms((cloud.points - nearest) @ lift)
    return max(float(np.trace(lift.T @ cloud.covariance @ lift) - left), 0.0)


@dataclass(frozen=True)
class Shape:
    """The trials made in one subspace, and the chosen one.

    `leak` is the gain, per row, that chance would give a subspace fitted to the rows that judge it.
    """

    cloud: Cloud
    trials: list[Trial]
    chosen: Trial
    leak: float = 0.0

    @cached_property
    def baseline(self) -> Array:
        return baseline_density(self.cloud)

    def gain(self, trial: Trial) -> tuple[float, float]:
        """Nats per held-out row above the best straight model, and their standard error."""
        gain, error = held_out.mean_and_error(trial.density - self.baseline, self.cloud)
        return gain - self.leak, error

    @property
    def is_curved(self) -> bool:
        gain, error = self.gain(self.chosen)
        return gain > _STANDARD_ERRORS * error


def choose_df(fit: CurveFit, cloud: Cloud, dfs: Sequence[float] | None, leak: float = 0.0) -> Shape:
    trials = held_out.try_dfs(fit, cloud, dfs or held_out.default_dfs(cloud.size), all_of_them=dfs is not None)
    return Shape(cloud, trials, held_out.best_trial(trials), leak)


def choose_topology(shape: Shape, dfs: Sequence[float] | None) -> Shape:
    """Close the chosen open curve, unless held-out rows show that it has ends."""
    loop = held_out.closed_up(shape.chosen.fit, shape.cloud)
    if loop is None:
        return shape
    loops = choose_df(loop, shape.cloud, dfs)
    chosen = shape.chosen if held_out.ends_are_real(shape.chosen, loops.chosen, shape.cloud) else loops.chosen
    return Shape(shape.cloud, shape.trials + loops.trials, chosen, shape.leak)
