"""What a fitted curve offers beyond any skeleton: on it, a position says where a point is."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from subcurve.arrays import Array
from subcurve.estimators.fitted_skeleton import FittedSkeleton
from subcurve.geometry import Geometry


class FittedCurve(FittedSkeleton):
    def inverse_transform(self, T: Any) -> Array:
        """The points of the curve at these positions, in the original columns and units.

        Parameters
        ----------
        T : positions, of shape (n,) or (n, 1)

        Returns
        -------
        array of shape (n, n_columns)
        """
        return self._model.point(_check_positions(T))

    def tangent(self, T: Any) -> Array:
        """The direction in which the curve runs, in the original columns.

        Parameters
        ----------
        T : positions, of shape (n,) or (n, 1)

        Returns
        -------
        array of shape (n, n_columns)
            Vectors of length 1 that point towards higher positions.

        Examples
        --------
        >>> from subcurve import PrincipalCurve
        >>> PrincipalCurve(df=2).fit([[0, 0], [3, 4], [6, 8]]).orient([[0, 0]], start=0).tangent([1.0]).round(2)
        array([[0.6, 0.8]])
        """
        return Geometry(self._model).tangent(_check_positions(T))

    def curvature(self, T: Any) -> Array:
        """How sharply the curve bends: one over the radius of the circle that fits it there, in the original units.

        Smoothing straightens the ends of an open curve, so the curvature is too low there. Past an end it is 0.

        Parameters
        ----------
        T : positions, of shape (n,) or (n, 1)

        Returns
        -------
        array of shape (n,)

        Examples
        --------
        >>> from subcurve import PrincipalCurve
        >>> angle = np.linspace(0, 2 * np.pi, 400, endpoint=False)
        >>> PrincipalCurve(df=12, closed=True).fit(10 * np.c_[np.cos(angle), np.sin(angle)]).curvature([0, 20]).round(2)
        array([0.1, 0.1])
        """
        return Geometry(self._model).curvature(_check_positions(T))

    def width(self, T: Any) -> Array:
        """The standard deviation of the rows across the curve, in the original units. Clutter does not count.

        Where the subspace has several directions across the curve, this is their root mean square.

        Parameters
        ----------
        T : positions, of shape (n,) or (n, 1)

        Returns
        -------
        array of shape (n,)

        Examples
        --------
        >>> from subcurve import PrincipalCurve, datasets
        >>> PrincipalCurve().fit(datasets.make_curve("arc", noise=0.1).X).width([2.0]).round(1)
        array([0.1])
        """
        return Geometry(self._model).width(_check_positions(T))

    def reverse(self) -> Self:
        """Run the other way, without refitting. A loop keeps its origin.

        Returns
        -------
        self
        """
        self._state = replace(self._fitted(), model=self._model.reversed())
        return self


def _check_positions(T: Any) -> Array:
    position = np.atleast_1d(np.asarray(T, dtype=float))
    if position.shape[1:] not in ((), (1,)) or not np.isfinite(position).all():
        raise ValueError(f"T must be one column of finite positions; got shape {position.shape}.")
    return position.ravel()
