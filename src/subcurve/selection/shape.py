"""Within one subspace: choose a start, then the degrees of freedom and the topology."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from subcurve.arrays import Array
from subcurve.fitting import em
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.em import CurveFit
from subcurve.search.starts import named_start, plain_start, tour_start, whitening_view
from subcurve.selection import held_out
from subcurve.selection.baseline import baseline_density
from subcurve.selection.held_out import Trial
from subcurve.smoothing import LINE_DF

# A route can thread any wide cloud, in an order that means nothing. So it has to beat the curve that
# grows from the first axis by this many nats for each direction across it, times the share of the
# variance that it leaves there.
ROUTE_PRICE = 0.3
_STRAIGHT_PRICE = 0.2
_STANDARD_ERRORS = 2
_LEAST_EVIDENCE = 10  # nats over all rows
_TOUR_DF = 21.0
_LOOSEN_STEPS = 8
SCREEN_STEPS = 3


def start_dfs(size: float) -> list[float]:
    """The stages by which a start is loosened. The last is enough to keep the folds of a route."""
    return [df for df in held_out.default_dfs(size) if df <= _TOUR_DF]


def choose_start(
    cloud: Cloud, init: str, dfs: Sequence[float], closed: bool, roundness: float, rng: np.random.Generator
) -> tuple[CurveFit, bool]:
    """A fit to tune from, and whether it came from a route. Starts are compared at the last of `dfs`.

    With a single df there is nothing to tune, so a rough comparison is enough.
    """
    if init not in ("auto", "pca"):
        return em.start(cloud, named_start(cloud, init, closed, rng), dfs[-1], closed, roundness), False
    rungs = [df for df in dfs[:-1] if df > held_out.LEAST_LOOP_DF or not closed] + [dfs[-1]]
    plain_steps, route_steps = (_LOOSEN_STEPS, SCREEN_STEPS) if len(dfs) > 1 else (1, 0)
    plain = em.start(cloud, plain_start(cloud, closed), rungs[0], closed, roundness)
    loosened = plain = em.refine(plain, cloud, plain_steps)
    if init == "pca":
        return plain, False
    for df in rungs[1:]:  # Loosening the curve by stages keeps it to the broad sweep of the data.
        loosened = em.refine(loosened, cloud, plain_steps, df)
    quality, route = best_route(cloud, [None, whitening_view(cloud)], dfs[-1], closed, roundness, rng, route_steps)
    gain = max(route.log_likelihood - cloud.normal_likelihood, 0)
    quality -= ROUTE_PRICE * (cloud.n_dims - 1) * math.exp(-2 * gain / (cloud.n_dims - 1))
    # The price is never negative and takes time to work out, so it is skipped where it cannot matter.
    if quality > loosened.log_likelihood or quality > loosened.log_likelihood - order_price(loosened, cloud):
        return route, True
    return plain, False


def best_route(
    cloud: Cloud,
    views: Sequence[Array | None],
    df: float,
    closed: bool,
    roundness: float,
    rng: np.random.Generator,
    n_steps: int,
) -> tuple[float, CurveFit]:
    """The best of the routes seen in each view, after its likelihood less its `order_price`."""
    starts = [em.start(cloud, tour_start(cloud, df, closed, rng, view), df, closed, roundness) for view in views]
    best = (-math.inf, starts[0])
    for fit in sorted((em.refine(fit, cloud, n_steps) for fit in starts), key=lambda fit: -fit.log_likelihood):
        if fit.log_likelihood > best[0]:
            best = max(best, (fit.log_likelihood - order_price(fit, cloud), fit), key=lambda entry: entry[0])
    return best


def order_price(fit: CurveFit, cloud: Cloud) -> float:
    """What a curve pays, in nats per row, for two faults that ruin an order but hardly cost likelihood.

    One is a jump across empty space: the price is the loss if the density had to cover that too.
    The other is strands that lie on each other: the price is the log of the share of the spread
    along the curve that the rows' own coordinates settle.
    """
    place = np.sort(fit.place(cloud.points))
    gaps = np.diff(place, append=place[0] + 1 if fit.curve.closed else place[-1])
    empty = min(np.maximum(gaps - math.log(len(place)) / len(place), 0).sum(), 0.9)

    posterior = fit.mixture.posterior(cloud.points)
    angles = np.arange(len(posterior)) * (np.pi * (1 + fit.curve.closed) / len(posterior))
    expected = np.array([np.cos(angles), np.sin(angles)]) @ posterior
    overall = np.sum((expected @ cloud.shares) ** 2)
    settled = (np.sum(expected**2 @ cloud.shares) - overall) / max(1 - overall, 1e-9)
    return -math.log((1 - empty) * max(settled, 0.1))


@dataclass(frozen=True)
class Shape:
    """The trials made in one subspace. `baseline` is the held-out density of the best straight model.

    That includes the gain that chance would give a subspace fitted to the rows that judge it.
    """

    cloud: Cloud
    baseline: Array
    trials: list[Trial]
    chosen: Trial

    def gain(self, trial: Trial) -> tuple[float, float]:
        """Nats per held-out row above the baseline, and their standard error."""
        return held_out.mean_and_error(trial.density - self.baseline, self.cloud)

    def shows_bend(self, trial: Trial) -> bool:
        gain, error = self.gain(trial)
        return gain > max(_STANDARD_ERRORS * error, _LEAST_EVIDENCE / self.cloud.size, trial.price)

    @property
    def is_curved(self) -> bool:
        return self.shows_bend(self.chosen)

    @property
    def merit(self) -> float:
        """For choosing how many leading axes to use: the chosen trial's gain, less its prices."""
        return self.gain(self.chosen)[0] - self.chosen.price - order_price(self.chosen.fit, self.cloud)


def choose_df(fit: CurveFit, cloud: Cloud, dfs: Sequence[float] | None, baseline: Array | None = None) -> Shape:
    """The trial of most merit, among those that show a bend if any does."""
    rungs = dfs or ((LINE_DF,) if cloud.pins else ()) + held_out.default_dfs(cloud.size)
    trials = held_out.try_dfs(fit, cloud, rungs, all_of_them=dfs is not None or bool(cloud.pins))
    shape = Shape(
        cloud,
        baseline_density(cloud, held_out.best_trial(trials).fit.mixture.noise) if baseline is None else baseline,
        trials,
        trials[0],
    )
    bent = list(filter(shape.shows_bend, trials))
    best = held_out.best_trial(bent or trials)
    if cloud.pins and not bent:  # It cannot fall back on the first axis, so make it as straight as it may be.
        enough = best.merit - _STRAIGHT_PRICE * (cloud.n_dims - 1)
        best = min((trial for trial in trials if trial.merit >= enough), key=lambda trial: trial.fit.df)
    return replace(shape, chosen=best)


def chance_gain(cloud: Cloud, n_dims: int) -> float:
    """What fitting a subspace of `cloud` to the rows that will judge it adds by chance (AIC), per row."""
    return n_dims * (cloud.n_dims - n_dims) / cloud.size if cloud.validation is None else 0.0


def choose_topology(shape: Shape, dfs: Sequence[float] | None) -> Shape:
    """Close the chosen open curve, unless held-out rows show that it has ends."""
    loop = held_out.closed_up(shape.chosen.fit, shape.cloud)
    if loop is None:
        return shape
    loops = choose_df(loop, shape.cloud, dfs, shape.baseline)
    # An open curve can lie on any loop, so a slightly better score is not enough.
    gain = shape.gain(shape.chosen)[0] - shape.gain(loops.chosen)[0]
    has_ends = gain > 0 and held_out.has_gap(loops.chosen.fit, shape.cloud)
    chosen = shape.chosen if has_ends else loops.chosen
    return replace(shape, trials=shape.trials + loops.trials, chosen=chosen)
