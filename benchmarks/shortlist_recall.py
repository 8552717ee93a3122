"""How often the shortlist would hold a probe's own hand in a large gallery.

    python benchmarks/shortlist_recall.py DATASET KIND

A gallery of N keeps the share shortlist_size(N) / N of strangers. This finds the distance that so many of the set's
real strangers reach, and counts the mates within it. No gallery of that size is built.
"""

import sys
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from serving import one_shot

from handid.capture.sample import Sample
from handid.features.short_code import short_codes
from handid.gallery.index import shortlist_size
from handid.pipeline.recogniser import Recogniser

folder, kind = Path(sys.argv[1]), sys.argv[2]
recogniser, (dataset, split) = Recogniser(user_cache_path("handid")), one_shot(folder, kind)
part = recogniser.matchers[kind].parts[0]


def codes(entry, reach):
    capture, _ = recogniser.examine(kind, Sample([dataset.read(entry.name)]), enrolling=False)
    return short_codes(capture.regions[0].skin.lines, part.shape, reach).view(np.uint64)


stored = np.concatenate([codes(entry, (0, 0)) for entry in split.enrolled])
probes = split.probes[:: len(split.probes) // 800 + 1]
distances = np.array([np.bitwise_count(codes(one, part.query_reach)[:, None] ^ stored).sum(2).min(0) for one in probes])
distances = distances - np.median(distances, axis=1, keepdims=True)
mates = np.array([one.identity for one in probes])[:, None] == [one.identity for one in split.enrolled]
for size in (1000, 10_000, 100_000, 1_000_000):
    kept = distances[mates] < np.quantile(distances[~mates], shortlist_size(size) / size)
    print(f"{folder.name}, {size:,} enrolled: {kept.mean():.1%}")
