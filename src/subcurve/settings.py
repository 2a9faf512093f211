"""What the user has fixed about a fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Settings:
    """The user's choices, checked. None means that the fit chooses."""

    dfs: tuple[float, ...] | None = None
    closed: bool | None = None
    n_dims: tuple[int, ...] | None = None
    branching: bool = False  # whether the result may be a tree
    n_tips: int | None = None
    sigmas: tuple[float, ...] | None = None
    period: float | None = None  # of the rows' times
    init: str = "auto"
    max_iter: int = 100
    seed: int = 0
    n_threads: int = 1  # No result depends on it.
    report: Callable[[str], None] = lambda stage: None

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)
