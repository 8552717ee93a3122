"""What a benchmark asks of a method, and the regions that all methods share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import cv2

from handid.arrays import Array
from handid.capture.regions import FOR_MATCHING, OVERSAMPLING, Capture, Care
from handid.capture.sample import Sample
from handid.errors import InvalidRequest
from handid.evaluation import contour
from handid.evaluation.options import Options
from handid.names import Segmentation
from handid.pipeline.kinds import RECIPES
from handid.pipeline.recogniser import Recogniser
from handid.timing import stage

HEADLINE = "all"
Crops = dict[str, Array]  # the grey core of each region
Views = dict[str, Array]  # scores under HEADLINE, and under the name of each region or fusion


class Method(ABC):
    learns: ClassVar[bool] = False
    default_segmentation: ClassVar[Segmentation] = "landmarks"

    def __init__(self, recogniser: Recogniser, options: Options) -> None:
        self.recogniser, self.options = recogniser, options
        whole = options.kind in ("hand", "finger")
        if options.segmentation == "contour" and not whole:
            raise InvalidRequest("The contour segmentation is for the kinds `hand` and `finger`.")
        self.segmentation = options.segmentation or (self.default_segmentation if whole else "landmarks")

    @stage("regions")
    def capture(self, sample: Sample) -> Capture:
        if self.segmentation == "contour":
            return (contour.capture_hand if self.options.kind == "hand" else contour.capture_finger)(sample.images[0])
        # Methods without slack need the steadiest crops.
        return RECIPES[self.options.kind].capture(self.recogniser.finders, sample, Care(FOR_MATCHING.detail))

    def prepare(self, sample: Sample, enrolling: bool) -> Any:
        """What `fit`, `enroll` and `score` are given for a sample. Raises ImageRefused."""
        crops = {}
        for region in self.capture(sample).regions:
            rows, columns = (slice(OVERSAMPLING * part.start, OVERSAMPLING * part.stop) for part in region.shape.core)
            crops[region.name] = cv2.cvtColor(region.pixels[rows, columns], cv2.COLOR_RGB2GRAY)
        return crops

    def fit(self, training: list[Any], identities: list[str], progress: Callable[[float], None]) -> None:  # noqa: B027
        """Learn from prepared samples, if the method `learns`."""

    @abstractmethod
    def enroll(self, prepared: Any) -> Any: ...

    @abstractmethod
    def gallery(self, templates: list[Any]) -> Any: ...

    @abstractmethod
    def score(self, prepared: Any, gallery: Any) -> Views:
        """One score for each template of the gallery; higher is more alike."""

    def fuse(self, views: Views) -> Views:
        """Add any scores that need every probe's, such as a normalised sum."""
        return views


def resized(crop: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(crop, size, interpolation=cv2.INTER_AREA).astype("float32")


def leading(crops: Crops) -> Crops:
    """The palm alone, as the palmprint methods use it, or else every region."""
    return {"palm": crops["palm"]} if "palm" in crops else crops
