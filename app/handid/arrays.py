"""Names for the arrays that pass between stages."""

from typing import Any

from numpy.typing import NDArray

# OpenCV and NumPy disagree in their stubs about element types, so these say what is meant and leave it unchecked.
Array = NDArray[Any]
Pixels = Array  # uint8; height × width × RGB, or height × width when grey
Points = Array  # float; n × (x, y)
