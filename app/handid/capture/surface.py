"""The 3D kinds: a stack of lit images, a normal map or a depth map becomes a rendered region."""

from collections.abc import Sequence

import cv2
import numpy as np

from handid.arrays import Array, Pixels
from handid.capture import photometric
from handid.capture.crops import crop_region, needed_side
from handid.capture.decode import Photo
from handid.capture.regions import Capture, Reading, Region, Shape
from handid.capture.sample import Sample
from handid.errors import InvalidRequest
from handid.limits import MAX_LIGHTS

LEAST_LIGHT_SPREAD = 0.03  # the lights' smallest singular value over their largest
# One for each of red, green and blue. Green is what is matched; the three together keep the normals for later models.
RENDERING_LIGHTS = np.array([[0.0, 0.5, 1.0], [0.45, 0.3, 1.0], [0.5, 0.0, 1.0]])
USUAL_FINE_SLOPE = 0.1


def capture_surface(sample: Sample, name: str, shape: Shape, turns: bool) -> Capture:
    """With `turns`, the surface may also lie end for end."""

    def region(normals: Array) -> list[Region]:
        return [crop_region(_rendering(normals), name, shape)]

    normals = _normals(sample, needed_side(shape))
    # Depth maps come with far as bright and with near as bright, and nothing in the file says which.
    alternatives: list[Reading] = [lambda: region(normals * (-1, -1, 1))] if sample.surface == "depth" else []
    if turns:
        alternatives.append(lambda: region(normals[::-1, ::-1] * (-1, -1, 1)))
    return Capture(region(normals), alternatives, views=lambda: _views(normals))


def _rendering(normals: Array) -> Pixels:
    return (10 + 235 * photometric.render(normals, RENDERING_LIGHTS)).round().astype(np.uint8)  # type: ignore[no-any-return]


def _views(normals: Array) -> dict[str, Pixels]:
    depth = -photometric.integrate(normals)
    return {
        "normals": (127.5 * (normals + 1)).round().astype(np.uint8),
        "depth": (255 * (depth - depth.min()) / (np.ptp(depth) + 1e-9)).round().astype(np.uint8),
        "rendering": _rendering(normals)[..., 1],
    }


def _normals(sample: Sample, long_side: int) -> Array:
    if (sample.lights is None) == (sample.surface is None):
        raise InvalidRequest("Send either `lights` with an image for each light, or one image with `surface`.")
    if sample.lights is not None:
        return _from_stack(sample.images, _checked(sample.lights, len(sample.images)), long_side)
    if len(sample.images) != 1:
        raise InvalidRequest(f"With `surface`, send exactly one image, not {len(sample.images)}.")
    photo = Photo(sample.images[0])
    if sample.surface == "depth":
        return _from_depth(_shrunk(photo.levels(long_side), long_side))
    vectors = _shrunk(photo.pixels(long_side), long_side) / np.float32(127.5) - 1
    lengths = np.linalg.norm(vectors, axis=2, keepdims=True)
    if np.mean((np.abs(lengths[..., 0] - 1) < 0.15) & (vectors[..., 2] > 0)) < 0.25:
        raise InvalidRequest("This is not a normal map. Red, green and blue must hold x, y and z, from -1 to 1.")
    return vectors / np.maximum(lengths, 1e-6)  # type: ignore[no-any-return]


def _checked(lights: Sequence[Sequence[float]], images: int) -> Array:
    if not 3 <= len(lights) <= MAX_LIGHTS or len(lights) != images:
        raise InvalidRequest(
            f"Send 3 to {MAX_LIGHTS} images and one light for each. There are {images} images and {len(lights)} lights."
        )
    if any(len(light) != 3 or not all(abs(part) < 1e9 for part in light) or light[2] <= 1e-9 for light in lights):
        raise InvalidRequest("Each light must be [x, y, z] with z above 0: x right, y up, z towards the camera.")
    directions: Array = np.array(lights) / np.linalg.norm(lights, axis=1, keepdims=True)
    spread = np.linalg.svd(directions, compute_uv=False)
    if spread[2] < LEAST_LIGHT_SPREAD * spread[0]:
        raise InvalidRequest(
            "The lights are coplanar, which leaves the surface undetermined. Put them around the camera."
        )
    return directions


def _from_stack(images: Sequence[bytes], lights: Array, long_side: int) -> Array:
    photos = [Photo(image) for image in images]
    if len(sizes := {photo.size for photo in photos}) > 1:
        listed = " and ".join(f"{width}×{height}" for width, height in sorted(sizes)[:2])
        raise InvalidRequest(f"The images of a stack must all have the same size; these have {listed}.")
    stack = np.array([_shrunk(photo.levels(long_side), long_side) for photo in photos])
    return photometric.solve_normals(stack / max(stack.max(), 1e-9), lights)


def _from_depth(depth: Array) -> Array:
    if min(depth.shape) < 2:
        raise InvalidRequest("The depth map is too small to have a slope.")
    # Its unit is unknown, so it is scaled until its creases are as steep as skin's.
    fine = np.median(np.hypot(*np.gradient(depth - cv2.GaussianBlur(depth, (0, 0), 4))))
    return photometric.normals_of(-depth * USUAL_FINE_SLOPE / max(fine, 1e-12))


def _shrunk(image: Array, long_side: int) -> Array:
    factor = min(long_side / max(image.shape[:2]), 1)
    size = [max(round(side * factor), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
