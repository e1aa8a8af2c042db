"""What a race is about, and what comes of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

Run = Callable[[], Any]
"""One timed call. It returns the output, as a tensor or an array."""


@dataclass(frozen=True)
class Row:
    """One op at one shape and element type."""

    op: str
    shape: str
    dtype: str
    name: str = ""

    @property
    def sizes(self) -> list[int]:
        return [int(size) for size in self.shape.split("x")]

    def __str__(self) -> str:
        return f"{self.op} {self.shape} {self.dtype}"


@dataclass(frozen=True)
class Job:
    """A row's tensors, and the ways that other libraries compute it."""

    inputs: dict[str, Tensor]
    """Named as in a case file."""
    options: dict[str, str]
    """The case file's metadata."""
    reference: Tensor
    peers: dict[str, Callable[[], Run]]
    """Each sets a peer up, untimed."""
    prepacked: bool = False
    """Whether every contestant may pack its weights beforehand."""


@dataclass(frozen=True)
class Result:
    """The shortest time of tilepipe, and of the fastest peer."""

    row: Row
    tilepipe_ms: float
    peer: str
    peer_ms: float
    ratios: list[float]
    """The ratio in each round."""

    @property
    def ratio(self) -> float:
        return self.peer_ms / self.tilepipe_ms
