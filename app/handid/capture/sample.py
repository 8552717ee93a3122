"""What a caller hands over for one sample."""

from collections.abc import Sequence
from dataclasses import dataclass

from handid.names import Surface


@dataclass(frozen=True)
class Sample:
    """One image file or, for the 3D kinds, either one for each light or one map of the surface."""

    images: Sequence[bytes]
    lights: Sequence[Sequence[float]] | None = None
    surface: Surface | None = None
