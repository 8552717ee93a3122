"""Open-set identification over HTTP with default settings, timed beside Pillow's plain decode of each file.

    python benchmarks/open_set.py DATASET KIND [EVERY]

Every other identity is enrolled from one image; all identities probe, or every so many of their probes.
"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from serving import one_shot, served, timed

from handid.errors import DuplicateSubject, ImageRefused

folder, kind, every = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if len(sys.argv) > 3 else 1
dataset, split = one_shot(folder, kind)
enrolled = {entry.identity for entry in split.enrolled[::2]}
with served() as (_, client):
    for entry in split.enrolled[::2]:
        try:
            client.enroll(entry.identity, dataset.read(entry.name), kind=kind)
        except (DuplicateSubject, ImageRefused) as refusal:
            print(f"{entry.name} was not enrolled: {refusal.code}")

    def name_of(image):
        try:
            return client.identify(image, kind=kind).subject_id
        except ImageRefused:
            return None

    rows = []
    for entry in split.probes[::every]:
        image = dataset.read(entry.name)
        name, spent = timed(name_of, image)
        decoding = timed(lambda data: Image.open(io.BytesIO(data)).load(), image)[1]
        rows.append(
            (entry.identity in enrolled, name == entry.identity, name not in (None, entry.identity), spent, decoding)
        )

known, named, wrong, spent, decoding = np.array(rows).T
print(
    f"{folder.name}: named {named.sum():.0f} of {known.sum():.0f} ({named.sum() / known.sum():.1%}), "
    f"wrong names {wrong.sum():.0f} of {len(rows)}; median {np.median(spent):.1f} ms "
    f"(enrolled {np.median(spent[known > 0]):.1f}, strangers {np.median(spent[known == 0]):.1f}), "
    f"{np.median(spent) / np.median(decoding):.1f} times Pillow's {np.median(decoding):.1f} ms"
)
