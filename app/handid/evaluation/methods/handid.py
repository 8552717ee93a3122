"""The service's own pipeline, refusals, retries and scores included."""

import numpy as np

from handid.capture.regions import Capture
from handid.capture.sample import Sample
from handid.evaluation.methods.base import HEADLINE, Method, Views
from handid.matching.matcher import Matcher, everyone
from handid.matching.template import Templates


class Handid(Method):
    @property
    def matcher(self) -> Matcher:
        return self.recogniser.matchers[self.options.kind]

    def prepare(self, sample: Sample, enrolling: bool) -> Capture:
        if self.segmentation == "contour":
            return self.capture(sample)
        return self.recogniser.accept(self.options.kind, sample, enrolling=enrolling)[0]

    def enroll(self, prepared: Capture) -> bytes:
        return self.matcher.template(self.matcher.probe(prepared))

    def gallery(self, templates: list[bytes]) -> Templates:
        return self.matcher.format.read(templates)

    def score(self, prepared: Capture, gallery: Templates) -> Views:
        # Stopping at a sure match would leave its strangers with lower scores than /verify gives them.
        ranked = self.matcher.rank(self.matcher.probe(prepared), everyone(gallery), every_region=True)
        ranked.sort(key=lambda comparison: comparison.key)
        views = {HEADLINE: np.array([comparison.score for comparison in ranked])}
        if len(self.matcher.parts) > 1:
            evidence = np.array([comparison.evidence for comparison in ranked])
            views |= {part.name: column for part, column in zip(self.matcher.parts, evidence.T, strict=True)}
        return views
