"""The one table that says, for each kind of sample, how its regions are found, encoded and compared."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from handid.capture import regions
from handid.capture.crops import crop_region, needed_side
from handid.capture.decode import Photo
from handid.capture.finger import capture_finger
from handid.capture.hand import capture_hand
from handid.capture.hand_model import FINGERS
from handid.capture.knuckles import capture_hand_back, either_way
from handid.capture.landmarks import HandFinder
from handid.capture.regions import Capture, Care, Region, Shape
from handid.capture.sample import Sample
from handid.capture.surface import capture_surface
from handid.errors import InvalidRequest
from handid.features.codes import CELL
from handid.features.networks import FKNET, PCANET, Network
from handid.matching.elastic import Layout
from handid.names import Device, Kind
from handid.runtime import Graph
from handid.shipped import shipped_graph


class Finders:
    """The models that find regions, each loaded when a kind first needs it."""

    def __init__(self, model_dir: Path, device: Device) -> None:
        self._model_dir, self._device = model_dir, device

    @cached_property
    def hands(self) -> HandFinder:
        return HandFinder(self._model_dir, self._device)

    @cached_property
    def segmenter(self) -> Graph:
        return shipped_graph("segmenter", self._device)


@dataclass(frozen=True)
class PartRecipe:
    name: str
    shape: Shape
    networks: tuple[Network, ...]
    reach: tuple[int, int]
    levels: int
    weight: float = 1
    other_hand: float = 0
    line_toll: float = 0

    @property
    def layout(self) -> Layout:
        return Layout(self.shape.height // CELL, self.shape.width // CELL, len(self.networks), self.reach, self.levels)


@dataclass(frozen=True)
class Recipe:
    capture: Callable[[Finders, Sample, Care], Capture]
    parts: tuple[PartRecipe, ...]
    # Raise it with any change to the code that turns stored regions into templates; servers then re-encode.
    revision: int = 1
    # The samples of a large gallery that are compared. Index codes tell palms apart better than anything else.
    shortlisted: int = 500


def _photo(sample: Sample) -> Photo:
    if sample.lights is not None or sample.surface is not None:
        raise InvalidRequest("`lights` and `surface` belong to the 3D kinds. Leave them out, or change `kind`.")
    if len(sample.images) != 1:
        raise InvalidRequest(f"Send exactly one image, not {len(sample.images)}.")
    return Photo(sample.images[0])


def _crop(sample: Sample, part: PartRecipe) -> Region:
    return crop_region(_photo(sample).pixels(needed_side(part.shape)), part.name, part.shape)


def _surface(part: PartRecipe, turns: bool = False) -> Recipe:
    return Recipe(lambda finders, sample, care: capture_surface(sample, part.name, part.shape, turns), (part,))


PALM = PartRecipe("palm", regions.PALM, (PCANET,), (7, 7), 3)
# A whole hand's palm has lost the lines that all share, so less is left to take off than in a crop.
INNER_PALM = replace(PALM, other_hand=0.6, line_toll=1.5)
CROPS_TOLL = 5.0
INNER_FINGERS = tuple(
    PartRecipe(name, regions.FINGER, (PCANET,), (5, 3), 2, weight=0.25, other_hand=0.6) for name in FINGERS
)
KNUCKLE = PartRecipe("knuckle", regions.KNUCKLE, (PCANET, FKNET), (7, 15), 4)
FOUR_KNUCKLES = tuple(PartRecipe(name, regions.KNUCKLE, (PCANET, FKNET), (5, 9), 3, other_hand=0.7) for name in FINGERS)
BACK = PartRecipe("back", regions.PALM, (PCANET,), (7, 7), 3, other_hand=1.0)

RECIPES: dict[Kind, Recipe] = {
    "hand": Recipe(
        lambda finders, sample, care: capture_hand(finders.hands, _photo(sample), care),
        (INNER_PALM, *INNER_FINGERS),
        shortlisted=128,
    ),
    "palm": Recipe(
        lambda finders, sample, care: Capture([_crop(sample, PALM)]),
        (replace(PALM, line_toll=CROPS_TOLL),),
        shortlisted=128,
    ),
    "hand_back": Recipe(
        lambda finders, sample, care: capture_hand_back(finders.hands, _photo(sample), care.detail),
        (*FOUR_KNUCKLES, BACK),
    ),
    "finger": Recipe(
        lambda finders, sample, care: capture_finger(finders.segmenter, _photo(sample), care.detail), (KNUCKLE,)
    ),
    "knuckle": Recipe(
        lambda finders, sample, care: either_way(_crop(sample, KNUCKLE)), (replace(KNUCKLE, line_toll=CROPS_TOLL),)
    ),
    "knuckle_3d": _surface(PartRecipe("knuckle", regions.KNUCKLE_SURFACE, (PCANET, FKNET), (7, 15), 4), turns=True),
    "palm_3d": _surface(PALM),
    "fingerprint_3d": _surface(PartRecipe("fingertip", regions.FINGERTIP, (PCANET,), (7, 7), 4)),
}
