"""Error rates on a set made by hard_set.py: in all, for each condition, and as poor photos are discarded.

python benchmarks/hard_conditions.py OUT/held-out
"""

import sys
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from serving import one_shot

from handid.capture.sample import Sample
from handid.errors import ImageRefused
from handid.evaluation import benchmark
from handid.evaluation.figures import Pairs
from handid.evaluation.options import Options
from handid.evaluation.protocols import Trial
from handid.pipeline.recogniser import Recogniser

recogniser = Recogniser(user_cache_path("handid"))
dataset, split = one_shot(Path(sys.argv[1]), "hand")
qualities, accept = {}, recogniser.accept


def noting_quality(kind, sample: Sample, enrolling):
    try:
        capture, quality = accept(kind, sample, enrolling=enrolling)
    except ImageRefused:
        qualities[hash(sample.images[0])] = -1
        raise
    qualities[hash(sample.images[0])] = quality.value
    return capture, quality


recogniser.accept = noting_quality
trials = {name: benchmark.run(recogniser, dataset, Options(method=[name])).trial for name in ("handid", "bocv")}
conditions = np.array([Path(entry.name).stem.removeprefix("s2_") for entry in split.probes])
ours = trials["handid"]
missed = ours.scores[ours.probe_ids[:, None] == ours.gallery_ids] < 50

print("| Condition | Probes | handid EER % | bocv EER % | Missed by /verify % |\n| --- | --- | --- | --- | --- |")
for condition in ["all", *sorted(set(conditions))]:
    rows = (conditions == condition) | (condition == "all")
    eers = (Pairs(Trial(one.scores[rows], one.probe_ids[rows], one.gallery_ids)).roc.eer for one in trials.values())
    print(
        f"| {condition} | {rows.sum()} |", *(f"{100 * eer:.2f} |" for eer in eers), f"{100 * missed[rows].mean():.1f} |"
    )

quality = np.array([qualities[hash(dataset.read(entry.name))] for entry in split.probes])
print("\nOf photos that were not refused:")
for least in (0, 30, 50, 70, 90):
    kept = quality >= least
    print(
        f"quality {least} or more: {1 - kept.sum() / (quality >= 0).sum():.1%} discarded, "
        f"{missed[kept].mean():.2%} missed"
    )
