"""The pipeline that the service and the benchmarks share."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
from threadpoolctl import threadpool_limits

from handid.capture import quality
from handid.capture.quality import Quality
from handid.capture.regions import FOR_ENROLLING, FOR_MATCHING, Capture
from handid.capture.sample import Sample
from handid.errors import LowQuality
from handid.features.codes import STEP
from handid.features.encoder import Layer
from handid.features.shared_lines import SharedLines
from handid.matching.matcher import Matcher, Part
from handid.names import KINDS, Device, Kind
from handid.pipeline.kinds import RECIPES, Finders
from handid.pipeline.statistics import Statistics, load_statistics
from handid.settings import load_settings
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

    def __reduce__(self) -> tuple[Callable[[], "Recogniser"], tuple[()]]:
        """Sent to another node, it becomes that node's own."""
        return local_recogniser, ()

    @property
    def device(self) -> Device:
        """Where the graphs really run."""
        return shipped_graph("pcanet", self.wanted_device).device

    def matcher_for(self, statistics: Statistics) -> Matcher:
        arrays, parts = statistics.arrays, []
        for part in RECIPES[statistics.kind].parts:
            layers = []
            for network in part.networks:
                mean_map = arrays.get(f"{network.name}.{part.name}")
                shared = None if mean_map is None else SharedLines(mean_map, part.shape.margin // STEP)
                graph = shipped_graph(network.name, self.wanted_device)
                layers.append(Layer(network, graph, arrays[network.name], shared))
            parts.append(Part(part.name, part.shape, part.layout, layers, part.weight, part.other_hand, part.line_toll))
        return Matcher(statistics.model_version, parts, statistics.calibration)

    @stage("regions")
    def examine(self, kind: Kind, sample: Sample, *, enrolling: bool) -> tuple[Capture, Quality]:
        """Find the regions and judge them, however poor they are."""
        recipe = RECIPES[kind]
        capture = recipe.capture(self.finders, sample, FOR_ENROLLING if enrolling else FOR_MATCHING)
        leading = [capture.regions[number] for number, part in enumerate(recipe.parts) if part.weight == 1]
        return capture, quality.assess(leading, capture)

    def accept(self, kind: Kind, sample: Sample, *, enrolling: bool) -> tuple[Capture, Quality]:
        """The same, refusing what is too poor for its purpose."""
        capture, judged = self.examine(kind, sample, enrolling=enrolling)
        poor = judged.value < (LEAST_QUALITY_TO_ENROLL if enrolling else LEAST_QUALITY_TO_MATCH)
        if enrolling or poor:
            quality.refuse_a_back(capture)
        if poor:
            raise quality.refusal(LowQuality, *(judged.advice or ["no_texture"]), quality=judged.value)
        return capture, judged


@cache
def local_recogniser() -> Recogniser:
    """The one that this process's settings describe."""
    settings = load_settings()
    return Recogniser(settings.model_dir, settings.device)
