"""The pipeline that the service and the benchmarks share."""

from pathlib import Path

import cv2
from threadpoolctl import threadpool_limits

from handid.capture import quality
from handid.capture.quality import Quality
from handid.capture.regions import OVERSAMPLING, Capture
from handid.capture.sample import Sample
from handid.errors import LowQuality
from handid.features.encoder import Layer
from handid.matching.matcher import Matcher, Part
from handid.names import KINDS, Device, Kind
from handid.pipeline.kinds import RECIPES, Finders
from handid.pipeline.statistics import Statistics, load_statistics
from handid.shipped import shipped_graph
from handid.timing import stage

LEAST_QUALITY_TO_ENROLL, LEAST_QUALITY_TO_MATCH = 12, 4


class Recogniser:
    def __init__(self, model_dir: Path, device: Device = "auto") -> None:
        # Samples are worked on side by side; threads within each small step would only contend with that.
        cv2.setNumThreads(1)
        threadpool_limits(1)
        self.finders = Finders(model_dir, device)
        self.wanted_device = device
        self.matchers = {kind: self.matcher_for(load_statistics(model_dir, kind)) for kind in KINDS}

    @property
    def device(self) -> Device:
        """Where the graphs really run."""
        return shipped_graph("pcanet", self.wanted_device).device

    def matcher_for(self, statistics: Statistics) -> Matcher:
        arrays, parts = statistics.arrays, []
        for part in RECIPES[statistics.kind].parts:
            layers = [
                Layer(
                    network,
                    shipped_graph(network.name, self.wanted_device),
                    arrays[network.name],
                    arrays.get(f"{network.name}.{part.name}"),
                )
                for network in part.networks
            ]
            parts.append(Part(part.name, part.shape, part.layout, layers, part.weight, part.other_hand))
        return Matcher(statistics.model_version, parts, statistics.calibration)

    @stage("regions")
    def examine(self, kind: Kind, sample: Sample, *, enrolling: bool) -> tuple[Capture, Quality]:
        """Find the regions and judge them, however poor they are."""
        recipe = RECIPES[kind]
        capture = recipe.capture(self.finders, sample, OVERSAMPLING if enrolling else 1.2)
        leading = [region for region, part in zip(capture.regions, recipe.parts, strict=True) if part.weight == 1]
        return capture, quality.assess(leading, capture.advice)

    def accept(self, kind: Kind, sample: Sample, *, enrolling: bool) -> tuple[Capture, Quality]:
        """The same, refusing what is too poor for its purpose."""
        capture, judged = self.examine(kind, sample, enrolling=enrolling)
        if judged.value < (LEAST_QUALITY_TO_ENROLL if enrolling else LEAST_QUALITY_TO_MATCH):
            raise quality.refusal(LowQuality, *(judged.advice or ["no_texture"]), quality=judged.value)
        return capture, judged
