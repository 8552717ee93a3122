"""Photometric stereo: from images under known lights to normals, height and a matte rendering.

Vectors have x to the right, y up and z towards the camera.
"""

import numpy as np
from scipy.fft import dctn, idctn

from handid.arrays import Array
from handid.compiling import compiled

ROUNDS = 8
LEAST_FACING = 0.15  # steeper normals are taken as this steep, or one bad pixel would tear the surface


def solve_normals(images: Array, lights: Array) -> Array:
    """Unit normals (… × 3) from intensities (lights × …) between 0 and 1."""
    values = np.ascontiguousarray(images.reshape(len(lights), -1).T, np.float32)
    scaled = _robust_fit(values, np.median(values, axis=1) + np.float32(1e-4), np.ascontiguousarray(lights, float))
    return _unit(scaled).reshape(*images.shape[1:], 3)


@compiled
def _robust_fit(values: Array, levels: Array, lights: Array) -> Array:
    """Least squares, reweighted until the lights that break the matte model at a pixel no longer count there."""
    fitted = np.empty((len(values), 3))
    for pixel in range(len(values)):
        nx = ny = nz = 0.0
        for attempt in range(ROUNDS):
            xx = xy = xz = yy = yz = zz = bx = by = bz = 0.0
            for light in range(len(lights)):
                x, y, z, value = lights[light, 0], lights[light, 1], lights[light, 2], values[pixel, light]
                # Shadowed and clipped values keep a little weight, so that a pixel with few good ones has an answer.
                weight = 1e-3 if value < 0.15 * levels[pixel] or value >= 0.995 else 1.0
                if attempt:
                    error = (value - nx * x - ny * y - nz * z) / levels[pixel]
                    # A highlight only ever adds light, so too bright is more suspect than too dark.
                    weight /= 1 + (error * (12 if error > 0 else 6)) ** 2
                wx, wy, wz = weight * x, weight * y, weight * z
                xx, xy, xz, yy, yz, zz = xx + wx * x, xy + wx * y, xz + wx * z, yy + wy * y, yz + wy * z, zz + wz * z
                bx, by, bz = bx + wx * value, by + wy * value, bz + wz * value
            a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
            d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
            inverse = 1 / max(xx * a + xy * b + xz * c, 1e-60)
            nx, ny, nz = (
                (a * bx + b * by + c * bz) * inverse,
                (b * bx + d * by + e * bz) * inverse,
                (c * bx + e * by + f * bz) * inverse,
            )
        fitted[pixel] = nx, ny, nz
    return fitted


def _unit(vectors: Array) -> Array:
    facing = vectors + np.array([0, 0, 1e-9])
    return (facing / np.linalg.norm(facing, axis=-1, keepdims=True)).astype(np.float32)  # type: ignore[no-any-return]


def integrate(normals: Array) -> Array:
    """The height towards the camera, in pixels, whose slopes come closest to the normals'."""
    facing = np.maximum(normals[..., 2], LEAST_FACING)
    right, down = -normals[..., 0] / facing, normals[..., 1] / facing
    flux_x = np.pad((right[:, 1:] + right[:, :-1]) / 2, ((0, 0), (1, 1)))
    flux_y = np.pad((down[1:] + down[:-1]) / 2, ((1, 1), (0, 0)))
    along_y, along_x = (2 * np.cos(np.pi * np.arange(size) / size) - 2 for size in facing.shape)
    laplacian = along_y[:, None] + along_x
    laplacian[0, 0] = np.inf  # the mean height is free
    height: Array = idctn(dctn(np.diff(flux_x, axis=1) + np.diff(flux_y, axis=0)) / laplacian)
    return height


def normals_of(height: Array) -> Array:
    down, right = np.gradient(height)
    return _unit(np.dstack([-right, down, np.ones_like(height)]))


def render(normals: Array, lights: Array) -> Array:
    """The matte surface under each distant light, from 0 to 1, in the last axis."""
    return np.maximum(normals @ _unit(lights).T, 0)  # type: ignore[no-any-return]
