"""Images that a scanner or a data set has cropped already."""

import numpy as np

from handid.arrays import Pixels
from handid.capture import geometry
from handid.capture.geometry import Pyramid
from handid.capture.regions import OVERSAMPLING, Region, Shape, cut

BORDER = 0.012  # of each side; cropping tools often leave a dark line there, which every image would then share


def crop_region(pixels: Pixels, name: str, shape: Shape) -> Region:
    height, width = pixels.shape[:2]
    trim_y, trim_x = round(BORDER * height + 0.49), round(BORDER * width + 0.49)
    if min(height, width) > 4:
        pixels = pixels[trim_y:-trim_y, trim_x:-trim_x]
    image = Pyramid(pixels)
    x_step, y_step = np.diag(image.size / (shape.width, shape.height))
    return cut(image, name, shape, geometry.centred((image.size - 1) / 2, x_step, y_step, shape.padded))


def needed_side(shape: Shape) -> int:
    return OVERSAMPLING * max(shape.width, shape.height)
