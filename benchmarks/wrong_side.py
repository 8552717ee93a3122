"""How often photos of the other side of a hand are told so.

    python benchmarks/wrong_side.py KIND FOLDER...

KIND is what the photos are sent as. At most 300 of each folder are tried.
"""

import sys
from collections import Counter
from pathlib import Path

from serving import thinned

from handid.capture.sample import Sample
from handid.errors import ImageRefused
from handid.parallel import on_all_cores
from handid.pipeline.recogniser import local_recogniser

kind, *folders = sys.argv[1:]
recogniser = local_recogniser()


def outcome(path):
    try:
        recogniser.accept(kind, Sample([path.read_bytes()]), enrolling=True)
    except ImageRefused as refusal:
        return refusal.code
    return "accepted"


for folder in folders:
    photos = sorted(Path(folder).rglob("*.jpg"))
    outcomes = Counter(on_all_cores(outcome, thinned(photos, 300)))
    print(f"{folder} as {kind}: wrong_side {outcomes['wrong_side'] / outcomes.total():.1%} of {dict(outcomes)}")
