"""Two images compared in this process, with no server and no database."""

from handid.answers import Image, Verdict, image_bytes
from handid.capture.sample import Sample
from handid.matching.calibration import threshold
from handid.matching.matcher import everyone
from handid.names import DEFAULT_FAR, Kind
from handid.pipeline.recogniser import local_recogniser


def compare(enrolled: Image, probe: Image, *, kind: Kind = "hand", far: float = DEFAULT_FAR) -> Verdict:
    """What /verify would say of `probe` had `enrolled` been enrolled. Raises ImageRefused."""
    recogniser, needed = local_recogniser(), threshold(far, 1)
    matcher = recogniser.matchers[kind]
    stored, _ = recogniser.accept(kind, Sample([image_bytes(enrolled)]), enrolling=True)
    shown, quality = recogniser.accept(kind, Sample([image_bytes(probe)]), enrolling=False)
    templates = matcher.format.read([matcher.template(matcher.probe(stored))])
    score = matcher.rank(matcher.probe(shown), everyone(templates), needed)[0].score
    return Verdict.of({"match": score >= needed, "score": score, "threshold": needed, **quality.described()})
