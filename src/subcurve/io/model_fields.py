"""Typed values in and out of a model file's JSON. Nothing read is trusted."""

import base64
import math
from typing import Any

import numpy as np

from subcurve.arrays import Array

_LARGEST = 1e50  # in scaled coordinates, so that no product of a few such numbers overflows


def encode(value: Any) -> Any:
    """For `json.dumps`: an array becomes its shape and its little-endian doubles in base64."""
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise ValueError(f"A setting of type {type(value).__name__} cannot be saved. Give it as numbers or a list.")
    return {"shape": list(value.shape), "data": base64.b64encode(value.astype("<f8").tobytes()).decode()}


class Fields:
    """A JSON object. Each accessor raises ValueError, naming the field, unless the value is as asked."""

    def __init__(self, values: Any) -> None:
        if not isinstance(values, dict):
            raise ValueError("a part of it is not a JSON object")
        self._values = values

    def get(self, name: str, kind: Any) -> Any:
        if name not in self._values or not isinstance(self._values[name], kind):
            raise ValueError(f"field {name} is missing or of the wrong type")
        return self._values[name]

    def number(self, name: str) -> float:
        value = float(self.get(name, float | int))
        if not math.isfinite(value):
            raise ValueError(f"field {name} is not finite")
        return value

    def positive(self, name: str) -> float:
        if self.number(name) <= 0:
            raise ValueError(f"field {name} is not positive")
        return self.number(name)

    def optional(self, name: str) -> float | None:
        """A positive number, or null."""
        return None if self.get(name, float | int | None) is None else self.positive(name)

    def one_of(self, name: str, words: tuple[str, ...]) -> str:
        if self.get(name, str) not in words:
            raise ValueError(f"field {name} is not one of {', '.join(words)}")
        return str(self._values[name])

    def part(self, name: str) -> "Fields":
        return Fields(self.get(name, dict))

    def optional_part(self, name: str) -> "Fields | None":
        return None if self.get(name, dict | None) is None else self.part(name)

    def numbers(self, name: str) -> dict[str, float]:
        return {key: self.part(name).number(key) for key in self.get(name, dict)}

    def updated(self, **values: Any) -> dict[str, Any]:
        return self._values | values

    def array(self, name: str, *shape: int | None, least: float | None = None, most: float = _LARGEST) -> Array:
        """An array of this shape, in which None stands for any length. `least` is -`most` by default."""
        stored = self.part(name)
        values = np.frombuffer(base64.b64decode(stored.get("data", str), validate=True), "<f8")
        values = values.reshape(stored.get("shape", list)).astype(float)
        fits = values.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, values.shape, strict=True))
        if not fits or not ((values >= (-most if least is None else least)) & (values <= most)).all():
            raise ValueError(f"field {name} has the wrong shape or impossible values")
        return values

    def table(self, name: str) -> dict[str, Array]:
        """Columns of equal length that hold numbers, flags or short words."""
        columns = self.get(name, dict)
        for column in columns.values():
            if not isinstance(column, list) or not all(map(_is_cell, column)):
                raise ValueError(f"field {name} is not a table")
        if len({len(column) for column in columns.values()}) > 1:
            raise ValueError(f"field {name} has columns of different lengths")
        return {label: np.array(column) for label, column in columns.items()}


def _is_cell(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) < 32
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63)
