"""Times the routes that take photos, for every kind, beside the published methods in the same run.

    python benchmarks/speed.py DATA

fknet-paper is timed untrained, with 190 classes: its weights do not change how long it takes.
"""

import io
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image
from platformdirs import user_cache_path
from serving import median_ms, one_shot, served, timed

from handid.capture.decode import Photo
from handid.capture.hand import SEARCH_SIDE
from handid.capture.sample import Sample
from handid.errors import ImageRefused
from handid.evaluation.benchmark import method_named
from handid.evaluation.options import Options
from handid.names import KINDS
from handid.pipeline.recogniser import Recogniser
from handid.training import fingers, surfaces

DATA = Path(sys.argv[1])
SETS = {
    "hand": "hands-pegged",
    "palm": "palm-roi",
    "knuckle": "knuckle-roi",
    "hand_back": "backs-free",
    "knuckle_3d": "knuckle-3d",
}
recogniser = Recogniser(user_cache_path("handid"))


def generated(kind, identity, shot):
    """For the kinds that have no real set."""
    if kind in surfaces.SHAPES:
        return Sample(surfaces.lit_stack(surfaces.height_map(kind, identity, shot), shot), surfaces.LIGHTS)
    buffer = io.BytesIO()
    Image.fromarray(fingers.draw(np.random.default_rng(identity), 480).pixels).rotate(5 * shot).save(buffer, "PNG")
    return Sample([buffer.getvalue()])


def samples(kind, identities):
    if kind not in SETS:
        return ([(str(one), generated(kind, one, shot)) for one in range(identities)] for shot in (0, 1))
    dataset, split = one_shot(DATA / SETS[kind], kind, identities)
    probes = split.probes[:: len(split.probes) // 30]
    return (
        [(entry.identity, Sample([*map(dataset.read, entry.files)], dataset.lights)) for entry in side]
        for side in (split.enrolled, probes)
    )


def in_process(kind, name, identities):
    """From a file's bytes to a score for everyone, on one core."""
    method, (enrolled, probes) = (
        method_named(name, recogniser, Options(kind=kind).model_copy(update={"epochs": 0})),
        samples(kind, identities),
    )

    def usable(pairs):
        for _, sample in pairs:
            try:
                yield sample, method.prepare(sample, True)
            except ImageRefused:
                continue

    prepared = [one for _, one in usable(enrolled)]
    method.fit(prepared, list(map(str, range(len(prepared)))), lambda share: None)
    gallery = method.gallery([method.enroll(one) for one in prepared])
    inputs = [sample for sample, _ in usable(probes)]
    times = [timed(lambda sample: method.score(method.prepare(sample, False), gallery), sample)[1] for sample in inputs]
    print(f"{kind} against {len(prepared)}, {name}: median {sorted(times)[len(times) // 2]:.1f} ms", flush=True)
    return method, gallery, inputs


def is_usable(client, kind, sample):
    try:
        return client.inspect(*sample.images, kind=kind, lights=sample.lights).good_to_enroll
    except ImageRefused:
        return False


def routes(client, kind):
    enrolled, probes = samples(kind, 32)

    def each(call, pairs):
        return median_ms(lambda pair: call(pair[0], *pair[1].images, kind=kind, lights=pair[1].lights), pairs)

    def identify(_, *images, **options):
        return client.identify(*images, **options)

    usable = {name for name, sample in enrolled if is_usable(client, kind, sample)}
    enrolled = [pair for pair in enrolled if pair[0] in usable]
    probes = [(name, sample) for name, sample in probes if name in usable and is_usable(client, kind, sample)]
    known = {name for name, _ in enrolled[::2]}
    strangers, probes = ([pair for pair in probes if (pair[0] in known) == wanted] for wanted in (False, True))
    enrolled = enrolled[::2]
    times = {
        "enroll": each(lambda name, *images, **options: client.enroll(f"{kind} {name}", *images, **options), enrolled),
        "verify": each(lambda name, *images, **options: client.verify(f"{kind} {name}", *images, **options), probes),
        "identify": each(identify, probes),
        "identify of a stranger": each(identify, strangers),
        "inspect": each(lambda _, *images, **options: client.inspect(*images, **options), probes),
    }
    print(f"{kind} over HTTP: " + ", ".join(f"/{route} {spent:.0f} ms" for route, spent in times.items()), flush=True)
    return [sample.images[0] for _, sample in probes]


def enlarged(photo, width):
    buffer = io.BytesIO()
    Image.open(io.BytesIO(photo)).resize((width, width * 3 // 4)).save(buffer, "JPEG", quality=92)
    return buffer.getvalue()


for name in ("handid", "pcanet-paper", "bocv"):
    in_process("hand", name, 55)
for name in ("handid", "fknet-paper"):
    in_process("knuckle", name, 190)
method, gallery, inputs = in_process("palm", "handid", 400)
probe = method.matcher.probe(method.prepare(inputs[0], False))
against_all = median_ms(lambda _: method.matcher.evidence(probe.first, gallery), range(20))
print(f"one palm comparison: {1000 * against_all / len(gallery):.1f} µs")

with served() as (server, client):
    photos = {kind: routes(client, kind) for kind in KINDS}["hand"]
    for width in (1600, 4000, 8160):
        large = [enlarged(photo, width) for photo in photos[:9]]
        decoding = median_ms(lambda photo: Image.open(io.BytesIO(photo)).load(), large)
        reduced = median_ms(lambda photo: Photo(photo).pixels(SEARCH_SIDE), large)
        print(
            f"/identify, {width**2 * 0.75e-6:.0f} MP: {median_ms(client.identify, large):.0f} ms; "
            f"its reduced decode {reduced:.0f} ms; Pillow's plain decode {decoding:.0f} ms"
        )

    def rate(clients):
        with ThreadPoolExecutor(clients) as pool:
            _, spent = timed(lambda: list(pool.map(client.identify, islice(cycle(photos), 40 * clients))))
        return 40_000 * clients / spent

    one, two = np.median([(rate(1), rate(2)) for _ in range(7)], axis=0)
    print(f"/identify a second: {one:.1f} from one client, {two:.1f} from two ({two / one:.2f} times)")
