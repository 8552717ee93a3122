"""From the lines of a region to its code map."""

from dataclasses import dataclass

import numpy as np

from handid.arrays import Array
from handid.features.codes import STEP, CodeMap
from handid.features.networks import Network, steps_with_skin
from handid.features.shared_lines import SharedLines
from handid.runtime import Graph
from handid.timing import stage


@dataclass(frozen=True)
class Layer:
    """One network with the statistics that fit it to a kind of region."""

    network: Network
    graph: Graph
    whitening: Array
    shared: SharedLines | None

    def raw(self, lines: Array, window: tuple[slice, slice]) -> Array:
        rows, columns = (slice(STEP * steps.start, STEP * steps.stop) for steps in window)
        return self.graph(lines[None, None, rows, columns])[0][0]  # type: ignore[no-any-return]

    def whitened(self, lines: Array, window: tuple[slice, slice]) -> Array:
        maps = self.network.centred(self.raw(lines, window) @ self.whitening)
        return self.shared.removed(maps, window) if self.shared else maps


@stage("encode")
def encode(layers: list[Layer], lines: Array, valid: Array, margin: int) -> CodeMap:
    window = steps_with_skin(valid)
    valid_words = valid[STEP - 1 :: STEP, STEP - 1 :: STEP] > 0
    words = np.zeros((len(layers), *valid_words.shape), np.uint64)
    for plane, layer in zip(words, layers, strict=True):
        plane[window] = layer.network.words(layer.whitened(lines, window))
    return CodeMap(words * valid_words, valid_words, margin // STEP)
