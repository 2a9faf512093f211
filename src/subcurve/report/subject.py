"""What a report is about: a fit, its rows, and what is known of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from subcurve.caching import cached_property
from subcurve.diagnostics.tables import read_rows
from subcurve.estimators.projection import Projection, project_rows
from subcurve.plot.scene import Scene


@dataclass(frozen=True)
class Subject:
    """`known` holds the batch, covariates and errors that the fit takes. `colours` holds a label and its period."""

    model: Any
    X: Any
    known: dict[str, Any]
    colours: dict[str, Any]

    @cached_property
    def scene(self) -> Scene:
        return Scene(self.model, *read_rows(self.model, self.X, **self.known))

    @cached_property
    def placed(self) -> Projection:
        return project_rows(self.scene.fitted, self.scene.rows)

    @property
    def had_times(self) -> bool:
        """Whether known times guided the fit."""
        return "time_agreement" in self.model._fitted().judged.findings

    def picture(self, draw: Callable[..., Any], *arguments: Any, **options: Any) -> Callable[..., Any]:
        """A function of `subcurve.plot` that lacks only its axes."""
        return partial(draw, self.model, self.X, *arguments, **self.known, **options)
