"""What every fit starts from: the settings, and a bounded sample of the table in its principal axes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from subcurve.arrays import Array
from subcurve.blocks.census import Census, capped, rank_rows, take_census
from subcurve.blocks.frame import Centred, Frame
from subcurve.blocks.rows import Rows
from subcurve.fitting.cloud import N_FOLDS, Cloud
from subcurve.model import Background
from subcurve.search.axes import MAX_AXES, leading_axes, principal_axes, supported_dims, typical_rows

STAGES = ("reading rows", "finding axes", "searching", "fitting", "placing rows")
SAMPLE_ROWS = 20_000
SEARCH_ROWS = 1_000
LEAST_ROWS_TO_BEND = 8
_SAMPLE_VALUES = 100_000_000
_VALIDATION_ROWS = 2_000


@dataclass(frozen=True)
class Settings:
    """The user's choices, checked. None means that the fit chooses."""

    dfs: tuple[float, ...] | None = None
    closed: bool | None = None
    n_dims: tuple[int, ...] | None = None
    sigmas: tuple[float, ...] | None = None
    init: str = "auto"
    max_iter: int = 100
    seed: int = 0
    report: Callable[[str], None] = lambda stage: None

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


@dataclass(frozen=True)
class Inputs:
    """The user's data, checked. `pins` maps 0 (the start) and -1 (the end) to rows of one."""

    rows: Rows
    weights: Array
    standardize: bool = False
    groups: Array | None = None
    given: Array | None = None
    validation: Rows | None = None
    pins: dict[int, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """`cloud` is the sample's scores on `axes` in `frame`; its `typical` rows have mean zero there."""

    inputs: Inputs
    census: Census
    frame: Frame
    sample: Centred  # in the census's frame
    sample_weights: Array  # as given, where the cloud's are capped
    head: Centred  # the first typical rows of the sample, in `frame`
    axes: Array
    cloud: Cloud
    typical: Array
    background: Background
    total_variance: float

    @property
    def can_bend(self) -> bool:
        return self.cloud.n_dims >= 2 and self.typical.sum() >= LEAST_ROWS_TO_BEND

    @property
    def is_complete(self) -> bool:
        """Whether the axes span every direction in which the sample varies."""
        return min(len(self.axes), len(self.cloud)) <= MAX_AXES

    def head_cloud(self, reader: Array) -> Cloud:
        """The head in the coordinates `frame(x) @ reader`, which need not lie within the axes."""
        points = self.head.times(reader)
        return replace(self.typical_cloud(len(points)), points=points, pins={}, validation=None)

    def typical_cloud(self, n_rows: int) -> Cloud:
        return self.cloud.subset(np.flatnonzero(self.typical)[:n_rows])

    def search_cloud(self, n_rows: int, n_dims: int) -> Cloud:
        return self.typical_cloud(n_rows).leading(n_dims).rounded()

    def without(self, directions: Array) -> "Study":
        """The study of the remainder, once these orthonormal rows are projected out."""
        inside = self.axes.T @ directions.T
        keep = np.eye(len(inside)) - inside @ inside.T
        rest = self.cloud.subset(self.typical).mapped(keep)
        _, turn, variances = principal_axes(rest.points, rest.weights)
        turn = turn[:, : min(len(variances), len(inside) - len(directions))]
        removed = np.trace(self.cloud.subset(self.typical).covariance) - variances.sum()
        return replace(
            self,
            axes=self.axes @ turn,
            cloud=self.cloud.mapped(turn),
            total_variance=self.total_variance - removed,
        )


def prepare(inputs: Inputs, settings: Settings) -> Study:
    settings.report("reading rows")
    rows, rng = inputs.rows, settings.rng()
    census = take_census(rows, inputs.weights, inputs.standardize)
    size = int(np.clip(_SAMPLE_VALUES / rows.values_per_row, SEARCH_ROWS, SAMPLE_ROWS))
    drawn = census.ranking.draw(size, rng)
    taken = rows.take(drawn.index)
    head = taken[:SEARCH_ROWS].copy()
    sample, weights = census.frame.apply(taken, overwrite=True), capped(drawn.weights)

    settings.report("finding axes")
    span = leading_axes(sample, weights / weights.sum(), rng)
    scores = sample.times(span) if len(span) > MAX_AXES else sample.dense()
    fold = _folds(len(scores), None if inputs.groups is None else inputs.groups[drawn.index])
    cloud = Cloud(
        scores,
        weights,
        fold,
        None if inputs.given is None else _given_order(inputs.given, drawn.index, scores),
    )
    if inputs.validation is not None:
        held = rank_rows(inputs.validation, census.frame).draw(_VALIDATION_ROWS, rng)
        held_scores = census.frame.apply(inputs.validation.take(held.index)).times(span)
        cloud = replace(cloud, validation=Cloud(held_scores, capped(held.weights), np.zeros(len(held.index), int)))
    cloud = replace(cloud, pins={end: census.frame.apply(pin).times(span)[0] for end, pin in inputs.pins.items()})

    mean, turn, variances = principal_axes(scores, weights)
    typical, cloud = _trim(cloud, turn[:, : supported_dims(cloud.size)], mean)
    if not typical.all():
        mean, turn, variances = principal_axes(scores, weights * typical)
    shares = weights * typical / (weights @ typical)
    centre = sample.weighted_sums(shares)
    total = max(float(shares @ sample.row_squares() - centre @ centre), variances.sum())
    frame, axes = Frame(census.frame.undo(centre), census.frame.scale), span @ turn
    cloud, head = cloud.mapped(turn, mean), frame.apply(head[typical[:SEARCH_ROWS]])
    background = _background(axes, variances, total, cloud.size)
    return Study(inputs, census, frame, sample, drawn.weights, head, axes, cloud, typical, background, total)


def _folds(n_rows: int, groups: Array | None) -> Array:
    if groups is None:
        return np.arange(n_rows) % N_FOLDS
    _, first_seen, group = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_seen))[group] % N_FOLDS


def _given_order(given: Array, index: Array, scores: Array) -> Array:
    """Each sampled row's value in the user's order.

    The numbers 0 to n - 1 could be ranks, or row numbers as from argsort. The wrong reading is no
    order at all, so take the one with the shorter path through the rows.
    """
    readings = [given[index]]
    if np.array_equal(np.sort(given), np.arange(len(given))):
        readings.append(np.argsort(given)[index])
    return min(readings, key=lambda order: np.square(np.diff(scores[np.argsort(order)], axis=0)).sum())


def _trim(cloud: Cloud, axes: Array, mean: Array) -> tuple[Array, Cloud]:
    """Which rows are typical, and the cloud with only the typical ones of its validation rows."""
    if len(cloud) <= LEAST_ROWS_TO_BEND:
        return np.ones(len(cloud), bool), cloud
    judges = min(len(cloud), max(SEARCH_ROWS, 40 * axes.shape[1]))
    if cloud.validation is None:
        return typical_rows((cloud.points - mean) @ axes, cloud.weights, judges), cloud
    typical = typical_rows((np.vstack([cloud.points, cloud.validation.points]) - mean) @ axes, cloud.weights, judges)
    if typical[len(cloud) :].sum() < 2:
        raise ValueError(
            "X_val has fewer than 2 distinct rows that are like the rows of X. Give more, or leave it out."
        )
    return typical[: len(cloud)], replace(cloud, validation=cloud.validation.subset(typical[len(cloud) :]))


def _background(axes: Array, variances: Array, total: float, size: float) -> Background:
    """Probabilistic PCA, with the variances that new rows will have.

    With few rows for the columns, an axis is partly fitted to their noise. The spiked covariance
    model says how much of its variance is real; the remainder belongs to the other directions.
    """
    n_columns, n_axes = axes.shape
    if size >= 4 * n_axes and n_axes < MAX_AXES:
        return Background(axes, variances, 1e-10 * total)
    n_axes, aspect = min(supported_dims(size), n_axes), n_columns / size
    real = variances = variances[:n_axes]
    for _ in range(3):
        rest = max((total - real.sum()) / max(n_columns - n_axes, 1), 1e-10 * total)
        excess = np.maximum(variances / rest - 1 - aspect, 2 * np.sqrt(aspect))
        spike = (excess + np.sqrt(np.maximum(excess**2 - 4 * aspect, 0))) / 2
        real = np.minimum(rest * (1 + (spike**2 - aspect) / (spike + aspect)), variances)
    return Background(axes[:, :n_axes], real, rest)
