"""Subspaces that may hide a curve: a few directions of the whitened data that depend on one another."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from subcurve.arrays import Array, orthonormal
from subcurve.blocks.threads import in_threads
from subcurve.fitting.sample import Sample
from subcurve.search.independence import DEPENDENCE_ROWS, chance_dependence, dependence, flatness, waves

_PAIRS = 3
_LARGEST_GROUP = 5
_RING_STEPS = 12
_RING_FLATNESS = 0.03  # half that of a ring without noise


def propose(
    white: Sample, variances: Array, unmixed: Array, sizes: Sequence[int] | None, n_threads: int
) -> list[Array]:
    """Orthonormal bases. `white` is principal axes with these `variances`, scaled to spread one.

    `unmixed` is its independent directions. `sizes` are the allowed dimensions, or None for any.
    """
    among = partial(_among, white, variances, max(sizes or [0]))
    bases = in_threads(among, (np.linalg.qr(unmixed)[0], np.eye(white.n_dims)), n_threads)
    distinct: list[Array] = []
    for basis in map(orthonormal, chain(*bases)):
        if not any(b.shape == basis.shape and np.sum((b.T @ basis) ** 2) > b.shape[1] - 0.02 for b in distinct):
            distinct.append(basis)
    return distinct


def _among(white: Sample, variances: Array, least: int, directions: Array) -> list[Array]:
    head = white.head(DEPENDENCE_ROWS)
    pairs = dependence(waves(head.points @ directions, head.shares, head.size))
    groups = _top_pairs(pairs)
    groups += _grown(groups[0], pairs, head.size, least)
    flattest = np.argsort(-flatness(white.points @ directions, white.shares), kind="stable")[:2]
    bases = [*(directions[:, group] for group in groups), directions[:, flattest]]
    for anchor in dict.fromkeys([*flattest.tolist(), int(np.argmax(variances @ directions**2))]):
        bases += [np.column_stack([directions[:, anchor], other]) for other in partners(white, directions[:, anchor])]
    return bases


def _top_pairs(score: Array) -> list[tuple[int, ...]]:
    first, second = np.triu_indices(len(score), 1)
    best = np.argsort(-score[first, second], kind="stable")[:_PAIRS]
    return [(int(first[pair]), int(second[pair])) for pair in best]


def _grown(group: tuple[int, ...], pairs: Array, size: float, least: int) -> list[tuple[int, ...]]:
    """Larger groups, each adding the direction that depends most on the group so far."""
    groups = []
    while len(group) < min(len(pairs), max(_LARGEST_GROUP, least)):
        ties = pairs[list(group)].sum(axis=0)
        ties[list(group)] = -1
        if len(group) >= least and ties.max() < chance_dependence(size, len(pairs), len(group)):
            break
        group += (int(ties.argmax()),)
        groups.append(group)
    return groups


def partners(white: Sample, anchor: Array) -> list[Array]:
    """The direction whose mean `anchor` best predicts, and the one whose spread it does.

    This finds a second direction that looks normal by itself. Only a partner that beats chance counts.
    """
    size, n_dims = white.size, white.n_dims
    values = white.points @ anchor
    rest, features = white.points - np.outer(values, anchor), waves(values[:, None], white.shares, size)[0]
    found = []
    directions, strengths, _ = np.linalg.svd((rest.T * np.sqrt(white.shares)) @ features.T, full_matrices=False)
    if strengths[0] > (np.sqrt(n_dims) + np.sqrt(len(features))) / np.sqrt(size):
        found.append(directions[:, 0])
    direction, strength = _widest_in_the_middle(white, values, rest)
    return [*found, direction] if strength > 2 * np.sqrt(n_dims / size) else found


def across_a_ring(white: Sample, anchor: Array) -> Array | None:
    """The direction, if any, in which the rows part into the two sides of a ring that runs along `anchor`."""
    values = white.points @ anchor
    rest, side = white.points - np.outer(values, anchor), np.sqrt(np.maximum(2 - values * values, 0))
    # By their directions alone, or a few far rows would choose the start.
    direction = _widest_in_the_middle(white, values, rest / (np.linalg.norm(rest, axis=1, keepdims=True) + 1e-300))[0]
    for _ in range(_RING_STEPS):  # As in FastICA, with sides that are this far from the middle.
        lean = np.tanh(2 * side * (rest @ direction))
        direction = (white.shares * side * lean) @ rest - direction * (white.shares @ (2 * side**2 * (1 - lean**2)))
        direction /= np.linalg.norm(direction) + 1e-300
    # Among many directions, one is fairly flat by chance.
    least = _RING_FLATNESS + white.n_dims / white.size / 10
    return direction if direction.any() and flatness(rest @ direction[:, None], white.shares)[0] > least else None


def _widest_in_the_middle(white: Sample, values: Array, rest: Array) -> tuple[Array, float]:
    """Round a loop, one direction is widest where the `values` of the other are near their middle. Also how much."""
    middle = np.exp(-values * values)
    middle -= white.shares @ middle
    middle *= white.shares / np.sqrt(white.shares @ middle**2 + 1e-12)
    strengths, directions = np.linalg.eigh((rest.T * middle) @ rest)
    return directions[:, -1], float(strengths[-1])
