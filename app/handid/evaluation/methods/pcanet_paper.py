"""Palm and inner finger fusion with PCANet, as published (Genovese, Piuri, Scotti and Vishwakarma, 2019)."""

from collections.abc import Callable, Iterable

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper
from scipy import sparse

from handid.arrays import Array
from handid.capture.hand_model import FINGERS
from handid.evaluation.methods.base import HEADLINE, Crops, Method, Views, resized
from handid.names import Device
from handid.runtime import Graph
from handid.timing import stage

PATCH, FILTERS, BLOCK = 15, 10, 23
MOST_PATCHES = 100_000  # drawn evenly for each stage; the filters have long settled by then


def standard(name: str, crop: Array) -> Array:
    height, width = crop.shape
    if height > 2 * width:  # an inner finger, turned to point left
        return resized(np.rot90(crop), (150, 40))
    return resized(np.rot90(crop) if name == "palm" else crop, (150, round(150 * height / width)))


def principal_filters(maps: Iterable[Array], count: int) -> Array:
    rng, scatter = np.random.default_rng(0), np.zeros((PATCH**2, PATCH**2))
    for image in maps:
        windows = sliding_window_view(image, (PATCH, PATCH))
        rows, columns = (rng.integers(size, size=MOST_PATCHES // count + 1) for size in windows.shape[:2])
        patches = windows[rows, columns].reshape(-1, PATCH**2)
        patches -= patches.mean(axis=1, keepdims=True)
        scatter += patches.T @ patches
    return np.linalg.eigh(scatter)[1][:, ::-1][:, :FILTERS].T.reshape(FILTERS, 1, PATCH, PATCH).astype(np.float32)


def filter_bank(filters: Array, device: Device) -> Graph:
    """Filters a batch of maps with zero padding."""
    image, maps = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 4) for name in ("image", "maps")
    )
    node = helper.make_node("Conv", ["image", "filters"], ["maps"], pads=[PATCH // 2] * 4)
    graph = helper.make_graph([node], "bank", [image], [maps], [numpy_helper.from_array(filters, "filters")])
    return Graph(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString(), device
    )


class PaperNet:
    def __init__(self, images: list[Array], device: Device) -> None:
        self.first = filter_bank(principal_filters(images, len(images)), device)
        some = images[:: len(images) // 100 + 1]
        maps = (plane for image in some for plane in self.first(image[None, None])[0][0])
        self.second = filter_bank(principal_filters(maps, FILTERS * len(some)), device)

    @stage("encode")
    def histograms(self, image: Array) -> Array:
        bits = self.second(self.first(image[None, None])[0].swapaxes(0, 1))[0] > 0
        numbers = np.einsum("gbyx,b->gyx", bits, (1 << np.arange(FILTERS)).astype(np.uint16))
        rows, columns = image.shape[0] // BLOCK, image.shape[1] // BLOCK
        blocks = numbers[:, : rows * BLOCK, : columns * BLOCK].reshape(FILTERS, rows, BLOCK, columns, BLOCK)
        offsets = np.arange(FILTERS * rows * columns).reshape(FILTERS, rows, 1, columns, 1) << FILTERS
        return np.bincount((blocks + offsets).ravel(), minlength=offsets.size << FILTERS).astype(np.float32)


class PcanetPaper(Method):
    learns = True
    default_segmentation = "contour"

    def fit(self, training: list[Crops], identities: list[str], progress: Callable[[float], None]) -> None:
        self.networks = {
            name: PaperNet([standard(name, crops[name]) for crops in training], self.recogniser.device)
            for name in training[0]
        }

    def enroll(self, prepared: Crops) -> dict[str, sparse.csr_array]:
        return {name: sparse.csr_array(vector[None]) for name, vector in self._vectors(prepared).items()}

    def gallery(self, templates: list[dict[str, sparse.csr_array]]) -> dict[str, tuple[sparse.csr_array, Array, Array]]:
        gallery = {}
        for name in self.networks:
            rows = [template[name] for template in templates]
            squares, peaks = np.array([(row.data @ row.data, row.data.max()) for row in rows], float).T
            gallery[name] = sparse.vstack(rows, format="csr"), squares, peaks
        return gallery

    @stage("compare")
    def score(self, prepared: Crops, gallery: dict[str, tuple[sparse.csr_array, Array, Array]]) -> Views:
        views, normalised = {}, {}
        for name, vector in self._vectors(prepared).items():
            stored, squares, peaks = gallery[name]
            products, own, peak = stored @ vector, float(vector @ vector), vector.max()
            views[name] = -np.sqrt(np.maximum(squares + own - 2 * products, 0))
            # Min-max normalising a histogram divides it by its peak, and joining vectors adds their squared distances.
            normalised[name] = np.maximum(squares / peaks**2 + own / peak**2 - 2 * products / peaks / peak, 0)
        if len(views) == 1:
            return {HEADLINE: views.popitem()[1]}
        views["fingers"] = -np.sqrt(sum(squared for name, squared in normalised.items() if name in FINGERS))
        views["features"] = -np.sqrt(sum(normalised.values()))
        return views

    def fuse(self, views: Views) -> Views:
        if HEADLINE in views:
            return views
        ranges = {name: np.ptp(views[name][np.isfinite(views[name])]) or 1 for name in self.networks}
        views["scores"] = sum(views[name] / spread for name, spread in ranges.items())  # type: ignore[assignment]
        return {HEADLINE: views[self.options.fusion], **views}

    def _vectors(self, crops: Crops) -> dict[str, Array]:
        return {name: network.histograms(standard(name, crops[name])) for name, network in self.networks.items()}
